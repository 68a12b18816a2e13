/* The search for a few neighbours: queries that lie together walk the tree as one, a lane each. */
#ifndef NS_CPU_PACKET_SEARCH_H
#define NS_CPU_PACKET_SEARCH_H

#include "common/point_tree.h"

/* A packet has NS_PACKET queries with NS_PACKET_AXES float32 coordinates, and finds at most
 * NS_PACKET_MATCHES points for each. */
enum { NS_PACKET = 16, NS_PACKET_AXES = 3, NS_PACKET_MATCHES = 4, NS_NO_MATCH = INT32_MAX };

typedef struct {
    const ns_tree *tree;
    int k;
    int32_t limit; /* The largest key of a match. */
    ns_range item;
    float queries[NS_PACKET_AXES][NS_PACKET];
    /* The result: each query's k best matches, best first. A missing one has the id NS_NO_MATCH. */
    int32_t keys[NS_PACKET_MATCHES][NS_PACKET], ids[NS_PACKET_MATCHES][NS_PACKET];
    /* False if the queries lay too far apart to share a walk. There is then no result. */
    bool is_answered;
} ns_packet;

void ns_search_packet(bool with_avx2, ns_packet *packet);

#endif
