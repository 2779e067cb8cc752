/*
 * values.h
 *	  The text in which parameter values travel.
 */
#ifndef PX_VALUES_H
#define PX_VALUES_H

#include "lib/stringinfo.h"

extern int px_set_transmission_modes(void);
extern void px_reset_transmission_modes(int level);
extern const char *px_zone_to_set(void);
extern Oid px_carrier_type(Oid key_type);
extern char px_array_delimiter(Oid key_type);
extern void px_append_array_element(StringInfo array, const char *value);

#endif /* PX_VALUES_H */
