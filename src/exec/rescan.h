/*
 * rescan.h
 *	  The PxRescan node.
 */
#ifndef PX_RESCAN_H
#define PX_RESCAN_H

extern void px_register_rescan(void);

#endif /* PX_RESCAN_H */
