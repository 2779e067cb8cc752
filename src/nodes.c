/*
 * nodes.c
 *	  Lets PostgreSQL copy, compare, print and read the structs of nodes.h.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "nodes/readfuncs.h"
#include "utils/builtins.h"

#include "nodes.h"

typedef struct NodeKind
{
	ExtensibleNodeMethods methods;
	Size values_offset; /* where the Node pointers end */
} NodeKind;

static void copy_node(ExtensibleNode *to, const ExtensibleNode *from);
static bool equal_nodes(const ExtensibleNode *a, const ExtensibleNode *b);
static void write_node(StringInfo text, const ExtensibleNode *node);
static void read_node(ExtensibleNode *node);

#define NODE_KIND(type, first_value)                                                     \
	{                                                                                    \
		{#type, sizeof(type), copy_node, equal_nodes, write_node, read_node},            \
			offsetof(type, first_value)                                                  \
	}

static const NodeKind kinds[] = {
	NODE_KIND(PxLeafPlan, scan_id),		  NODE_KIND(PxRescanPlan, mode),
	NODE_KIND(PxSourcePlan, link_param),  NODE_KIND(PxFeedPlan, link_param),
	NODE_KIND(PxReadAheadPlan, may_stop), NODE_KIND(PxNotePlan, scan_id),
};

typedef struct Fields
{
	Node **nodes;
	int nnodes;
	char *values;
	Size values_size;
} Fields;

static Fields
fields_of(const ExtensibleNode *node)
{
	const NodeKind *kind =
		(const NodeKind *) GetExtensibleNodeMethods(node->extnodename, false);

	return (Fields){
		.nodes = (Node **) (node + 1),
		.nnodes = (int) ((kind->values_offset - sizeof(ExtensibleNode)) / sizeof(Node *)),
		.values = (char *) node + kind->values_offset,
		.values_size = kind->methods.node_size - kind->values_offset,
	};
}

static void
copy_node(ExtensibleNode *to, const ExtensibleNode *from)
{
	Fields source = fields_of(from);
	Fields target = fields_of(to);

	for (int i = 0; i < source.nnodes; i++)
		target.nodes[i] = copyObject(source.nodes[i]);
	memcpy(target.values, source.values, source.values_size);
}

static bool
equal_nodes(const ExtensibleNode *a, const ExtensibleNode *b)
{
	Fields left = fields_of(a);
	Fields right = fields_of(b);

	for (int i = 0; i < left.nnodes; i++)
	{
		if (!equal(left.nodes[i], right.nodes[i]))
			return false;
	}
	return memcmp(left.values, right.values, left.values_size) == 0;
}

static void
write_node(StringInfo text, const ExtensibleNode *node)
{
	Fields fields = fields_of(node);
	char *hex = palloc0(2 * fields.values_size + 1);

	for (int i = 0; i < fields.nnodes; i++)
	{
		appendStringInfoChar(text, ' ');
		outNode(text, fields.nodes[i]);
	}
	hex_encode(fields.values, fields.values_size, hex);
	appendStringInfo(text, " %s", hex);
}

static void
read_node(ExtensibleNode *node)
{
	Fields fields = fields_of(node);
	const char *token;
	int length;

	for (int i = 0; i < fields.nnodes; i++)
		fields.nodes[i] = nodeRead(NULL, 0);
	token = pg_strtok(&length);
	if (token == NULL || (Size) length != 2 * fields.values_size)
		elog(ERROR, "badly formatted %s node", node->extnodename);
	hex_decode(token, length, fields.values);
}

void
px_register_nodes(void)
{
	for (Size i = 0; i < lengthof(kinds); i++)
		RegisterExtensibleNodeMethods(&kinds[i].methods);
}

ExtensibleNode *
px_new_node(const char *name)
{
	ExtensibleNode *node = palloc0(GetExtensibleNodeMethods(name, false)->node_size);

	NodeSetTag(node, T_ExtensibleNode);
	node->extnodename = name;
	return node;
}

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
