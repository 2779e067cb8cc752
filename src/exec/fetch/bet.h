/*
 * bet.h
 *	  What a leaf's keys have cost, against what stock would have spent.
 */
#ifndef PX_BET_H
#define PX_BET_H

#include "remote/timing.h"

/* What the survey and the plan say. */
typedef struct PxBetTerms
{
	PxTableKey table;
	uint32 shape;
	PxTiming timing;
	double table_rows; /* that one read would bring */
	bool is_hashable;  /* a key would find its rows among them at once */
	bool locks;		   /* that read would lock them all */
	int key_limit;
	int nsharers; /* the leaves that share its trips, itself included */
} PxBetTerms;

/* Keys that are ready to be sent. */
typedef struct PxOffer
{
	int nkeys;
	double lookups;	   /* for each, on average */
	double bytes;	   /* likewise */
	double rows_ahead; /* driving rows to come, for each row that they cover */
	int64 uses;		   /* of real keys so far, by the leaf and its fellow partitions */
	bool is_needed;	   /* the first is the key that the leaf has missed */
} PxOffer;

/* What became of a batch's request. */
typedef struct PxBatchResult
{
	bool one_scan; /* served all the keys */
	int nkeys;
	int64 nrows;
	bool is_cut_short;
	double elapsed_us;
} PxBatchResult;

/* Only bet.c writes these. */
typedef struct PxBet
{
	PxBetTerms terms;
	PxSearchTimes search;
	bool is_measured;
	double lookups; /* of the last offer, as is the next */
	double key_bytes;
	double rows_per_key; /* of the last batch */
	double spent_us;
	int64 uses;
	int64 keys_sent;
} PxBet;

extern void px_place_bet(PxBet *bet, const PxBetTerms *terms);
extern void px_weigh_offer(PxBet *bet, const PxOffer *offer);
extern bool px_bet_is_lost(const PxBet *bet, const PxOffer *offer, bool one_scan);
extern int px_keys_to_stake(const PxBet *bet, const PxOffer *offer, bool one_scan,
							bool reads_once);
extern bool px_each_is_quicker(const PxBet *bet, int nkeys);
extern void px_count_use(PxBet *bet);
extern void px_count_batch(PxBet *bet, const PxBatchResult *result);
extern void px_count_stream(PxBet *bet, int64 nrows, int fetch_size);
extern void px_renew_bet(PxBet *bet);

#endif /* PX_BET_H */
