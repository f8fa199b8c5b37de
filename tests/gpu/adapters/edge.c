/* A graph's edges. */
#include "scenario.h"

static CUgraph graph;
static CUgraphNode nodes[4];
static const CUgraphEdgeData PLAIN[2], TYPED[2] = {{0}, {.from_port = 1, .type = 1}};

/* Four nodes, with edges from 0 to 1, from 0 to 2 and from 1 to 2. */
static void make_graph(void) {
    OK(cuGraphCreate(&graph, 0));
    for (int i = 0; i < 4; i++) OK(cuGraphAddEmptyNode(&nodes[i], graph, nodes, i % 3));
}

static size_t edge_count(void) {
    size_t count;
    OK(cuGraphGetEdges(graph, NULL, NULL, &count));
    return count;
}

static void show_changes(__typeof__(&cuGraphAddDependencies_v2) change, CUgraphNode *to) {
    CUgraphNode from[] = {nodes[0], nodes[1]};
    SHOW(change(NULL, from, to, PLAIN, 2));
    SHOW(change(graph, NULL, to, PLAIN, 2));
    SHOW(change(graph, from, NULL, NULL, 2));
    SHOW(change(graph, NULL, NULL, NULL, 0));
    REFUSED_BEFORE(12030, change(graph, from, to, TYPED, 2));
    SHOW(edge_count());
    SHOW(change(graph, from, to, NULL, 1));
    SHOW(change(graph, from + 1, to + 1, PLAIN, 1));
    SHOW(edge_count());
    SHOW(change(graph, from, to, PLAIN, 2));
    SHOW(edge_count());
}

SCENARIO(cuGraphAddDependencies_v2) {
    make_graph();
    show_changes(cuGraphAddDependencies_v2, (CUgraphNode[]){nodes[3], nodes[3]});
}

SCENARIO(cuGraphRemoveDependencies_v2) {
    make_graph();
    show_changes(cuGraphRemoveDependencies_v2, (CUgraphNode[]){nodes[2], nodes[2]});
}

static CUgraphNode ends[2][5];
static CUgraphEdgeData data[5];
static size_t count;

static void reset(size_t room) {
    for (int i = 0; i < 5; i++) ends[0][i] = ends[1][i] = UNTOUCHED;
    memset(data, 1, sizeof data);
    count = room;
}

/* A digit for each: a node's number, 8 for null, 9 for untouched. */
static long digits(CUgraphNode *list) {
    long value = 0;
    for (int i = 0; i < 5; i++) {
        int digit = list[i] ? 9 : 8;
        for (int node = 0; node < 4; node++) digit = list[i] == nodes[node] ? node : digit;
        value = value * 10 + digit;
    }
    return value;
}

static void show_outputs(void) {
    long zeroed = 0;
    for (int i = 0; i < 5; i++) zeroed = zeroed * 10 + !memcmp(&data[i], PLAIN, sizeof *data);
    SHOW(count);
    SHOW(digits(ends[0]));
    SHOW(digits(ends[1]));
    SHOW(zeroed);
}

SCENARIO(cuGraphGetEdges_v2) {
    make_graph();
    reset(4);
    SHOW(cuGraphGetEdges_v2(NULL, ends[0], ends[1], data, &count));
    SHOW(cuGraphGetEdges_v2(graph, ends[0], ends[1], data, NULL));
    SHOW(cuGraphGetEdges_v2(graph, NULL, NULL, data, &count));
    SHOW(cuGraphGetEdges_v2(graph, ends[0], NULL, data, &count));
    show_outputs();
    SHOW(cuGraphGetEdges_v2(graph, NULL, NULL, NULL, &count));
    SHOW(cuGraphGetEdges_v2(graph, ends[0], ends[1], NULL, &count));
    show_outputs();
    for (size_t room = 0; room <= 4; room += 2) {
        reset(room);
        SHOW(cuGraphGetEdges_v2(graph, ends[0], ends[1], data, &count));
        show_outputs();
    }
}

static void show_neighbours(__typeof__(&cuGraphNodeGetDependencies_v2) get, CUgraphNode node) {
    reset(4);
    SHOW(get(NULL, ends[0], data, &count));
    SHOW(get(node, ends[0], data, NULL));
    SHOW(get(node, NULL, data, &count));
    show_outputs();
    SHOW(get(node, NULL, NULL, &count));
    SHOW(get(node, ends[0], NULL, &count));
    show_outputs();
    for (size_t room = 0; room <= 4; room++) {
        reset(room);
        SHOW(get(node, ends[0], data, &count));
        show_outputs();
    }
}

SCENARIO(cuGraphNodeGetDependencies_v2) {
    make_graph();
    show_neighbours(cuGraphNodeGetDependencies_v2, nodes[2]);
}

SCENARIO(cuGraphNodeGetDependentNodes_v2) {
    make_graph();
    show_neighbours(cuGraphNodeGetDependentNodes_v2, nodes[0]);
}
