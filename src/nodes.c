/*
 * nodes.c
 *	  Lets PostgreSQL copy, compare, print and read the structs of nodes.h.
 *
 * Each struct's fields are listed once below.  The compiler holds the list to the
 * struct: a field that is missing or of the wrong sort is an error.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "nodes/readfuncs.h"
#include "utils/builtins.h"

#include "nodes.h"

/* clang-format off */
#define PxConditionPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, columns) NODE(T, functions) VALUE(T, place) VALUE(T, needs) \
	VALUE(T, needs_encoding) VALUE(T, needs_locale) VALUE(T, needs_version) \
	VALUE(T, needs_ctid) VALUE(T, oldest_major) VALUE(T, position)
#define PxQueryPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, sql) NODE(T, attrs) NODE(T, params)
#define PxAccessPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, tables) NODE(T, keyed) NODE(T, key_params) NODE(T, whole) \
	NODE(T, conditions) VALUE(T, nsent) VALUE(T, shape) VALUE(T, any_column) \
	VALUE(T, bound) VALUE(T, whole_fraction) VALUE(T, has_limit) VALUE(T, key_demand) \
	VALUE(T, may_fail) VALUE(T, locking) VALUE(T, strength) VALUE(T, wait_policy) \
	VALUE(T, is_infallible) VALUE(T, is_ordered) \
	VALUE(T, is_grouped)
#define PxBatchedScanPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, access) NODE(T, params) VALUE(T, scan_id) VALUE(T, visibility) \
	VALUE(T, scan_demand) VALUE(T, row_demand) VALUE(T, table_demand) VALUE(T, bound) \
	VALUE(T, exists_only) VALUE(T, keys_are_certain) NODE(T, unsent)
#define PxRescanPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, batched_scans) NODE(T, pruning_nodes) VALUE(T, mode) VALUE(T, effects) \
	VALUE(T, link_param) VALUE(T, may_fail)
#define PxCachedRowsPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, columns) VALUE(T, link_param) VALUE(T, scan_id)
#define PxKeySourcePlan_FIELDS(NODE, VALUE, T) \
	NODE(T, params) NODE(T, args) NODE(T, guard) NODE(T, cached_rows) \
	NODE(T, through) NODE(T, onward) VALUE(T, link_param) VALUE(T, may_fail)
#define PxReadAheadPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, key_sources) NODE(T, least_rows) NODE(T, most_rows) VALUE(T, demand) \
	VALUE(T, lookahead) VALUE(T, pacing) VALUE(T, expected_rows) \
	VALUE(T, poses_as_scan)
#define PxScanPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, reason) NODE(T, unsent) NODE(T, most_rows) NODE(T, stock_query) \
	NODE(T, own_filters) VALUE(T, scan_id) VALUE(T, demand) \
	VALUE(T, is_paced) VALUE(T, has_limit) VALUE(T, is_partition) VALUE(T, is_one_piece) \
	VALUE(T, visibility) VALUE(T, expects_write) VALUE(T, starts_surely) \
	VALUE(T, may_repeat) VALUE(T, writes) VALUE(T, locks) VALUE(T, rarity) \
	VALUE(T, expected_rows)
#define PxPrefetchPlan_FIELDS(NODE, VALUE, T) \
	VALUE(T, append_id) VALUE(T, demand) VALUE(T, is_paced) VALUE(T, expects_all)
#define PxAssumptionPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, conditions) NODE(T, zones) VALUE(T, uses_time_zone) \
	VALUE(T, joins_columns) VALUE(T, table) VALUE(T, scan_id)

#define PxCheckPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, assumptions) NODE(T, values) NODE(T, params) NODE(T, choices) \
	NODE(T, broadcasts) NODE(T, query) \
	VALUE(T, cursor_options) VALUE(T, may_fail) VALUE(T, must_not_pause) \
	VALUE(T, has_functions) VALUE(T, row_security) VALUE(T, is_repeatable)

#define PxBroadcastPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, types) VALUE(T, nkeys) VALUE(T, nscans) VALUE(T, param) VALUE(T, most_rows) \
	VALUE(T, is_remote)

#define PxNotesPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, plan_check) NODE(T, scans) NODE(T, prefetches) VALUE(T, nids) \
	VALUE(T, may_recheck) VALUE(T, may_write) VALUE(T, locks_late)

#define PxConflictPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, sql) NODE(T, arguments) NODE(T, columns) NODE(T, assigned) NODE(T, assumption) \
	VALUE(T, arguments_vary)

#define PxActionPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, assigned) VALUE(T, operation)

#define PxWritePlan_FIELDS(NODE, VALUE, T) \
	NODE(T, conflict) NODE(T, actions) NODE(T, identity) NODE(T, reason) \
	VALUE(T, is_deferred) VALUE(T, reads_all_first)

#define PxLockPlan_FIELDS(NODE, VALUE, T) \
	NODE(T, marks) NODE(T, users) VALUE(T, demand) VALUE(T, is_limited) VALUE(T, is_paced)
/* clang-format on */

typedef struct Field
{
	const char *name; /* NULL after the last */
	Size offset;
	Size size;
	bool is_node;
} Field;

typedef struct NodeKind
{
	ExtensibleNodeMethods methods;
	const Field *fields;
	const void *blank; /* a node as px_new_node() returns it */
} NodeKind;

static void copy_node(ExtensibleNode *to, const ExtensibleNode *from);
static bool equal_nodes(const ExtensibleNode *a, const ExtensibleNode *b);
static void write_node(StringInfo text, const ExtensibleNode *node);
static void read_node(ExtensibleNode *node);

#define NODE_FIELD(T, name) {#name, offsetof(T, name), sizeof(Node *), true},
#define VALUE_FIELD(T, name)                                                             \
	{#name, offsetof(T, name), sizeof(((T *) NULL)->name), false},

/* A pointer cannot be given a number, nor be multiplied. */
#define BLANK_NODE(T, name) NULL,
#define BLANK_VALUE(T, name) 0 * sizeof(((T *) NULL)->name * 1),

#define NODE_KIND(T)                                                                     \
	{                                                                                    \
		{#T, sizeof(T), copy_node, equal_nodes, write_node, read_node},                  \
			(const Field[]){T##_FIELDS(NODE_FIELD, VALUE_FIELD, T){0}}, &(const T)       \
		{                                                                                \
			{T_ExtensibleNode, #T}, T##_FIELDS(BLANK_NODE, BLANK_VALUE, T)               \
		}                                                                                \
	}

#pragma GCC diagnostic error "-Wmissing-field-initializers"
#pragma GCC diagnostic error "-Wint-conversion"

static const NodeKind kinds[] = {
	NODE_KIND(PxConditionPlan),	 NODE_KIND(PxQueryPlan),
	NODE_KIND(PxAccessPlan),	 NODE_KIND(PxBatchedScanPlan),
	NODE_KIND(PxRescanPlan),	 NODE_KIND(PxCachedRowsPlan),
	NODE_KIND(PxKeySourcePlan),	 NODE_KIND(PxReadAheadPlan),
	NODE_KIND(PxScanPlan),		 NODE_KIND(PxPrefetchPlan),
	NODE_KIND(PxAssumptionPlan), NODE_KIND(PxCheckPlan),
	NODE_KIND(PxNotesPlan),		 NODE_KIND(PxWritePlan),
	NODE_KIND(PxLockPlan),		 NODE_KIND(PxConflictPlan),
	NODE_KIND(PxActionPlan),	 NODE_KIND(PxBroadcastPlan),
};

static const NodeKind *
kind_named(const char *name)
{
	return (const NodeKind *) GetExtensibleNodeMethods(name, false);
}

#define foreach_field(field, node)                                                       \
	for (const Field *(field) = kind_named((node)->extnodename)->fields; (field)->name;  \
		 (field)++)

static void *
address_of(const ExtensibleNode *node, const Field *field)
{
	return (char *) node + field->offset;
}

static Node **
link_of(const ExtensibleNode *node, const Field *field)
{
	Assert(field->is_node);
	return address_of(node, field);
}

static void
copy_node(ExtensibleNode *to, const ExtensibleNode *from)
{
	foreach_field(field, from)
	{
		if (field->is_node)
			*link_of(to, field) = copyObject(*link_of(from, field));
		else
			memcpy(address_of(to, field), address_of(from, field), field->size);
	}
}

static bool
equal_nodes(const ExtensibleNode *a, const ExtensibleNode *b)
{
	foreach_field(field, a)
	{
		if (field->is_node
				? !equal(*link_of(a, field), *link_of(b, field))
				: memcmp(address_of(a, field), address_of(b, field), field->size) != 0)
			return false;
	}
	return true;
}

static void
write_node(StringInfo text, const ExtensibleNode *node)
{
	foreach_field(field, node)
	{
		char hex[2 * sizeof(double) + 1] = {0};

		appendStringInfo(text, " :%s ", field->name);
		if (field->is_node)
			outNode(text, *link_of(node, field));
		else
		{
			Assert(2 * field->size < sizeof(hex));
			hex_encode(address_of(node, field), field->size, hex);
			appendStringInfoString(text, hex);
		}
	}
}

static void
read_node(ExtensibleNode *node)
{
	foreach_field(field, node)
	{
		const char *token;
		int length;

		pg_strtok(&length); /* its name */
		if (field->is_node)
		{
			*link_of(node, field) = nodeRead(NULL, 0);
			continue;
		}
		token = pg_strtok(&length);
		if (token == NULL || (Size) length != 2 * field->size)
			elog(ERROR, "badly formatted %s node", node->extnodename);
		hex_decode(token, length, address_of(node, field));
	}
}

/* To be called once, when the library is loaded. */
void
px_register_nodes(void)
{
	for (Size i = 0; i < lengthof(kinds); i++)
		RegisterExtensibleNodeMethods(&kinds[i].methods);
}

/* Returns a struct of nodes.h with all its fields zero.  Use px_make_node(). */
ExtensibleNode *
px_new_node(const char *name)
{
	const NodeKind *kind = kind_named(name);

	return memcpy(palloc(kind->methods.node_size), kind->blank, kind->methods.node_size);
}

/* Is the plan, which may be NULL, a CustomScan of that name? */
bool
px_is_custom_scan(const Plan *plan, const char *name)
{
	return plan != NULL && IsA(plan, CustomScan) &&
		   strcmp(((const CustomScan *) plan)->methods->CustomName, name) == 0;
}

static bool
collect_exec_params(Node *node, void *params)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		*(Bitmapset **) params =
			bms_add_member(*(Bitmapset **) params, ((Param *) node)->paramid);
	return expression_tree_walker(node, collect_exec_params, params);
}

/* The ids of the PARAM_EXEC parameters that an expression reads. */
Bitmapset *
px_exec_params_of(Node *expr)
{
	Bitmapset *params = NULL;

	collect_exec_params(expr, &params);
	return params;
}
