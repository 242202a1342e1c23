// The least that a load generator can do: send a fixed request whenever bytes arrive, and parse and time nothing.
// Usage: floor epoll|io_uring PORT CONNECTIONS SECONDS. It prints the number of replies.
#include <arpa/inet.h>
#include <liburing.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>

enum { MOST_CONNECTIONS = 256, REPLY_BYTES = 1024 };
static const char REQUEST[] = "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n";
static char replies[MOST_CONNECTIONS][REPLY_BYTES];
static int sockets[MOST_CONNECTIONS];

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "floor: %s failed\n", what);
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static long with_epoll(int count, double end) {
    int poller = epoll_create1(0);
    for (int at = 0; at < count; at++) {
        epoll_ctl(poller, EPOLL_CTL_ADD, sockets[at], &(struct epoll_event){EPOLLIN | EPOLLET, {.u32 = at}});
        send(sockets[at], REQUEST, sizeof REQUEST - 1, 0);
    }
    long done = 0;
    while (now() < end) {
        struct epoll_event events[MOST_CONNECTIONS];
        for (int left = epoll_wait(poller, events, count, -1); left > 0; left--, done++) {
            int at = events[left - 1].data.u32;
            require(recv(sockets[at], replies[at], REPLY_BYTES, 0) > 0, "a read");
            send(sockets[at], REQUEST, sizeof REQUEST - 1, 0);
        }
    }
    return done;
}

static void queue_exchange(struct io_uring *ring, int at) {
    struct io_uring_sqe *sending = io_uring_get_sqe(ring), *reading = io_uring_get_sqe(ring);
    io_uring_prep_send(sending, at, REQUEST, sizeof REQUEST - 1, 0);
    sending->flags |= IOSQE_FIXED_FILE | IOSQE_CQE_SKIP_SUCCESS;
    io_uring_prep_recv(reading, at, replies[at], REPLY_BYTES, 0);
    reading->flags |= IOSQE_FIXED_FILE;
    reading->ioprio |= IORING_RECVSEND_POLL_FIRST;
    reading->user_data = at;
}

// One system call carries the sends and reads of all connections.
static long with_io_uring(int count, double end) {
    struct io_uring ring;
    int flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
    require(io_uring_queue_init(2 * MOST_CONNECTIONS, &ring, flags) == 0, "setting up io_uring");
    require(io_uring_register_files(&ring, sockets, count) == 0, "registering the sockets");
    for (int at = 0; at < count; at++) queue_exchange(&ring, at);
    long done = 0;
    while (now() < end) {
        io_uring_submit_and_wait(&ring, 1);
        struct io_uring_cqe *completion;
        unsigned head, seen = 0;
        io_uring_for_each_cqe(&ring, head, completion) {
            require(completion->res > 0, "a read");
            queue_exchange(&ring, completion->user_data);
            seen++;
        }
        io_uring_cq_advance(&ring, seen);
        done += seen;
    }
    return done;
}

int main(int words, char **word) {
    require(words == 5 && atoi(word[3]) <= MOST_CONNECTIONS, "reading the arguments");
    struct sockaddr_in address = {AF_INET, htons(atoi(word[2])), {htonl(INADDR_LOOPBACK)}};
    int count = atoi(word[3]);
    for (int at = 0; at < count; at++) {
        sockets[at] = socket(AF_INET, SOCK_STREAM, 0);
        require(connect(sockets[at], (struct sockaddr *)&address, sizeof address) == 0, "connecting");
        setsockopt(sockets[at], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    printf("%ld\n", (strcmp(word[1], "epoll") ? with_io_uring : with_epoll)(count, now() + atof(word[4])));
}
