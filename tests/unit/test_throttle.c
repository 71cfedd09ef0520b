/* The line in which agents wait when a turn of the loop grows long. The test says how long the turn
 * has lasted and when the next comes, and a link only notes whether it is read. */
#include "aggregator/server/connection.h"
#include "tests/unit/sample.h"

enum { PEERS = 70, A_TURN = 32, LONG_TURN_NS = 10 * NS_PER_MS };

struct link {
    bool is_paused;
};

static struct rig {
    uv_loop_t loop;
    struct server server;
    struct connection connections[PEERS];
    struct link links[PEERS];
    uint64_t turn_lasted_ns;
    uv_timer_cb on_next_turn;
} rig;

static const struct subject agent = {.role = ROLE_AGENT};
static const struct subject reader = {.role = ROLE_READER};

__typeof__(link_pause) note_pause __asm__("__wrap_link_pause");
__typeof__(link_resume) note_resume __asm__("__wrap_link_resume");
__typeof__(link_queued_bytes) nothing_queued __asm__("__wrap_link_queued_bytes");
__typeof__(uv_hrtime) read_clock __asm__("__wrap_uv_hrtime");
__typeof__(uv_timer_start) note_timer __asm__("__wrap_uv_timer_start");
__typeof__(uv_timer_start) start_timer __asm__("__real_uv_timer_start");

void note_pause(struct link *link)
{
    link->is_paused = true;
}

void note_resume(struct link *link)
{
    link->is_paused = false;
}

size_t nothing_queued(const struct link *link)
{
    (void)link;
    return 0;
}

uint64_t read_clock(void)
{
    return uv_now(&rig.loop) * NS_PER_MS + rig.turn_lasted_ns;
}

int note_timer(uv_timer_t *timer, uv_timer_cb call, uint64_t timeout, uint64_t repeat)
{
    assert_ptr_equal(timer, &rig.server.line_timer);
    rig.on_next_turn = call;
    return start_timer(timer, call, timeout, repeat);
}

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    struct server *server = &rig.server;
    uv_loop_init(&rig.loop);
    uv_timer_init(&rig.loop, &server->throttle);
    uv_timer_init(&rig.loop, &server->line_timer);
    server->line_timer.data = server;
    TAILQ_INIT(&server->line);
    for (size_t index = 0; index < PEERS; index++) {
        struct connection *connection = &rig.connections[index];
        *connection = (struct connection){
            .server = server, .link = &rig.links[index], .session.peer = &agent};
        LIST_INSERT_HEAD(&server->connections, connection, siblings);
        assert_null(
            admission_enter(&server->admission, &connection->ticket, SIZE_MAX, &(struct error){0}));
    }
    rig.turn_lasted_ns = LONG_TURN_NS;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    admission_clear(&rig.server.admission);
    uv_close((uv_handle_t *)&rig.server.throttle, NULL);
    uv_close((uv_handle_t *)&rig.server.line_timer, NULL);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    return uv_loop_close(&rig.loop);
}

/* As the server does when bytes have come. */
static void receive(size_t first, size_t end)
{
    for (size_t index = first; index < end; index++) {
        throttle_defer(&rig.connections[index]);
        throttle_regulate(&rig.connections[index]);
    }
}

static bool has_next_turn(void)
{
    return uv_is_active((uv_handle_t *)&rig.server.line_timer);
}

/* As libuv does, which stops a timer that does not repeat. */
static void take_turn(void)
{
    assert_true(has_next_turn());
    if (!uv_timer_get_repeat(&rig.server.line_timer))
        uv_timer_stop(&rig.server.line_timer);
    rig.on_next_turn(&rig.server.line_timer);
}

static void assert_only_paused(size_t first, size_t end)
{
    for (size_t index = 0; index < PEERS; index++)
        if (rig.links[index].is_paused != (first <= index && index < end))
            fail_msg("peer %zu is %s", index, rig.links[index].is_paused ? "paused" : "read");
}

static void only_agents_wait_and_only_in_a_long_turn(void **state)
{
    (void)state;
    rig.turn_lasted_ns = LONG_TURN_NS - 1;
    receive(0, PEERS);
    assert_only_paused(0, 0);
    assert_false(has_next_turn());

    rig.turn_lasted_ns = LONG_TURN_NS;
    rig.connections[0].session.peer = &reader;
    rig.connections[1].session.peer = NULL;
    receive(0, PEERS);
    assert_only_paused(2, PEERS);
}

static void a_few_go_on_each_turn_in_the_order_that_they_came(void **state)
{
    (void)state;
    receive(0, PEERS);
    receive(0, 5); /* they keep their places */
    throttle_review(&rig.server);
    for (size_t first = 0; first < PEERS; first += A_TURN) {
        assert_only_paused(first, PEERS);
        take_turn();
    }
    assert_only_paused(0, 0);
    assert_false(has_next_turn());

    receive(3, 4);
    assert_only_paused(3, 4);
    take_turn();
    assert_only_paused(0, 0);
}

static void one_that_has_had_its_turn_goes_to_the_back(void **state)
{
    (void)state;
    receive(0, (size_t)2 * A_TURN);
    take_turn();
    receive(0, 1);
    take_turn();
    assert_only_paused(0, 1);
}

static void one_that_closes_gives_its_place_up(void **state)
{
    (void)state;
    receive(0, A_TURN + 1);
    throttle_leave(&rig.connections[7]);
    take_turn();
    assert_only_paused(7, 8);
    assert_false(has_next_turn());
}

static void its_turn_does_not_free_one_that_waits_for_room(void **state)
{
    (void)state;
    receive(0, 3);
    rig.connections[1].session.sender.queued_bytes = INTAKE_SENDER_BYTES;
    take_turn();
    assert_only_paused(1, 2);

    rig.connections[1].session.sender.queued_bytes = 0;
    throttle_review(&rig.server);
    assert_only_paused(0, 0);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_agents_wait_and_only_in_a_long_turn),
        TEST(a_few_go_on_each_turn_in_the_order_that_they_came),
        TEST(one_that_has_had_its_turn_goes_to_the_back),
        TEST(one_that_closes_gives_its_place_up),
        TEST(its_turn_does_not_free_one_that_waits_for_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
