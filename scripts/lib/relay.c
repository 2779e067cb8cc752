/*
 * relay.c
 *		A loopback TCP relay that adds latency and counts round trips.
 *
 * "relay PORT..." opens one link to each PORT and prints, on one line, the
 * ports that the links listen on.  Each line of input then sets the added
 * round-trip time in microseconds, and is answered with the round trips that
 * each link has seen since the line before, and then the waits.  The relay ends
 * with its input.
 *
 * Requests take the whole delay and replies none.  The client cannot tell, and
 * a trip then suffers the lateness of one timer instead of two.
 *
 * A round trip begins whenever a client sends after it has been sent a reply,
 * so a pipeline of requests counts once.  Waits are round trips that follow one
 * another, on any links: one that begins before any reply to the others counts
 * with them.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define MAX_LINKS 256
#define NEVER INT64_MAX

/* The most bytes held for one direction, like a TCP window. */
#define WINDOW ((size_t) 8 * 1024 * 1024)

typedef struct Link
{
	int listener;
	int target_port;
	long trips;
} Link;

typedef struct Chunk
{
	struct Chunk *next;
	int64_t due;
	size_t size; /* zero marks the end of the stream */
	size_t sent;
	char data[];
} Chunk;

/* One direction of a connection. */
typedef struct Stream
{
	int from;
	int to;
	Chunk *head;
	Chunk *tail;
	size_t held;
	bool ended;
} Stream;

typedef struct Connection
{
	struct Connection *next;
	Link *link;
	Stream requests;
	Stream replies;
	long wait; /* the one that its last round trip belongs to */
	bool answered;
} Connection;

typedef struct Wait
{
	fd_set readable;
	fd_set writable;
	int highest_fd;
	int64_t until;
} Wait;

static Link links[MAX_LINKS];
static int link_count;
static long waits;
static long waits_reported;
static Connection *connections;
static int64_t delay_ns;

static _Noreturn void
fail(const char *what)
{
	fprintf(stderr, "relay: %s: %s\n", what, strerror(errno));
	exit(1);
}

static void *
allocate(size_t size)
{
	void *memory = malloc(size);

	if (memory == NULL)
		fail("malloc");
	return memory;
}

static int64_t
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static struct sockaddr_in
loopback(int port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
								.sin_port = htons(port),
								.sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Returns the port that the link listens on. */
static int
open_link(Link *link, const char *target)
{
	struct sockaddr_in address = loopback(0);
	socklen_t length = sizeof(address);
	char *end;
	long port = strtol(target, &end, 10);

	if (*end != '\0' || port < 1 || port > UINT16_MAX)
	{
		errno = EINVAL;
		fail(target);
	}
	link->target_port = (int) port;
	link->listener = socket(AF_INET, SOCK_STREAM, 0);
	if (link->listener < 0 ||
		bind(link->listener, (struct sockaddr *) &address, length) < 0 ||
		listen(link->listener, SOMAXCONN) < 0 ||
		getsockname(link->listener, (struct sockaddr *) &address, &length) < 0)
		fail("listen");
	return ntohs(address.sin_port);
}

static bool
prepare_socket(int fd)
{
	int on = 1;

	return fd >= 0 && fd < FD_SETSIZE && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
		   setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0;
}

static void
accept_connection(Link *link)
{
	struct sockaddr_in target = loopback(link->target_port);
	int client = accept(link->listener, NULL, NULL);
	int server = socket(AF_INET, SOCK_STREAM, 0);
	Connection *connection;

	if (server < 0)
		fail("socket");
	if (connect(server, (struct sockaddr *) &target, sizeof(target)) < 0 ||
		!prepare_socket(client) || !prepare_socket(server))
	{
		close(client);
		close(server);
		return;
	}
	connection = allocate(sizeof(Connection));
	*connection = (Connection){.next = connections,
							   .link = link,
							   .requests = {.from = client, .to = server},
							   .replies = {.from = server, .to = client},
							   .answered = true};
	connections = connection;
}

/* Queues what has arrived, and returns whether there was any data. */
static bool
receive(Stream *stream, int64_t delay)
{
	static char buffer[65536];
	ssize_t received = read(stream->from, buffer, sizeof(buffer));
	size_t size = received > 0 ? (size_t) received : 0;
	Chunk *chunk;

	if (received < 0 && errno == EAGAIN)
		return false;

	chunk = allocate(sizeof(Chunk) + size);
	*chunk = (Chunk){.due = now_ns() + delay, .size = size};
	memcpy(chunk->data, buffer, size);
	if (stream->head == NULL)
		stream->head = chunk;
	else
		stream->tail->next = chunk;
	stream->tail = chunk;
	stream->held += size;
	stream->ended = size == 0;
	return size > 0;
}

/* Passes on what is due, and returns whether there was any. */
static bool
deliver(Stream *stream)
{
	bool delivered = false;

	while (stream->head != NULL && stream->head->due <= now_ns())
	{
		Chunk *chunk = stream->head;

		if (chunk->size == 0)
			shutdown(stream->to, SHUT_WR);
		else
		{
			size_t left = chunk->size - chunk->sent;
			ssize_t sent = write(stream->to, chunk->data + chunk->sent, left);

			if (sent < 0 && errno == EAGAIN)
				break;
			delivered = true;
			/* Data for a peer that has gone is dropped; reading reports its end. */
			chunk->sent += sent < 0 ? left : (size_t) sent;
			if (chunk->sent < chunk->size)
				break;
		}
		stream->head = chunk->next;
		stream->held -= chunk->size;
		free(chunk);
	}
	return delivered;
}

static bool
is_finished(const Stream *stream)
{
	return stream->ended && stream->head == NULL;
}

static void
serve_connections(const Wait *wait)
{
	Connection **place = &connections;

	while (*place != NULL)
	{
		Connection *connection = *place;

		if (FD_ISSET(connection->requests.from, &wait->readable) &&
			receive(&connection->requests, delay_ns) && connection->answered)
		{
			connection->link->trips++;
			connection->wait = waits + 1;
			connection->answered = false;
		}
		if (FD_ISSET(connection->replies.from, &wait->readable))
			receive(&connection->replies, 0);
		deliver(&connection->requests);
		if (deliver(&connection->replies))
		{
			connection->answered = true;
			if (connection->wait > waits)
				waits = connection->wait;
		}

		if (is_finished(&connection->requests) && is_finished(&connection->replies))
		{
			*place = connection->next;
			close(connection->requests.from);
			close(connection->replies.from);
			free(connection);
		}
		else
			place = &connection->next;
	}
}

static void
serve_command(void)
{
	char line[32];

	if (fgets(line, sizeof(line), stdin) == NULL)
		exit(0);
	delay_ns = strtoll(line, NULL, 10) * 1000;
	for (int i = 0; i < link_count; i++)
	{
		printf("%ld ", links[i].trips);
		links[i].trips = 0;
	}
	printf("%ld\n", waits - waits_reported);
	waits_reported = waits;
}

static void
watch(Wait *wait, fd_set *set, int fd)
{
	FD_SET(fd, set);
	if (fd > wait->highest_fd)
		wait->highest_fd = fd;
}

static void
watch_stream(Wait *wait, const Stream *stream, int64_t now)
{
	if (!stream->ended && stream->held < WINDOW)
		watch(wait, &wait->readable, stream->from);
	if (stream->head == NULL)
		return;
	if (stream->head->due <= now)
		watch(wait, &wait->writable, stream->to);
	else if (stream->head->due < wait->until)
		wait->until = stream->head->due;
}

/* pselect is the portable way to wait for less than a millisecond. */
static void
wait_for_work(Wait *wait)
{
	int64_t now = now_ns();
	struct timespec timeout;

	*wait = (Wait){.until = NEVER};
	watch(wait, &wait->readable, STDIN_FILENO);
	for (int i = 0; i < link_count; i++)
		watch(wait, &wait->readable, links[i].listener);
	for (const Connection *each = connections; each != NULL; each = each->next)
	{
		watch_stream(wait, &each->requests, now);
		watch_stream(wait, &each->replies, now);
	}
	timeout.tv_sec = (wait->until - now) / 1000000000;
	timeout.tv_nsec = (wait->until - now) % 1000000000;
	if (pselect(wait->highest_fd + 1, &wait->readable, &wait->writable, NULL,
				wait->until == NEVER ? NULL : &timeout, NULL) < 0)
		fail("pselect");
}

int
main(int argc, char **argv)
{
	link_count = argc - 1;
	if (link_count < 1 || link_count > MAX_LINKS)
	{
		fprintf(stderr, "usage: relay PORT... (at most %d)\n", MAX_LINKS);
		return 2;
	}

	/* Ctrl-C at a psql prompt sends a cancel request, which needs the relay. */
	signal(SIGINT, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
#ifdef __linux__
	/* The default slack would add half again to a delay of 0.1 ms. */
	prctl(PR_SET_TIMERSLACK, 1UL);
#endif
	/* pselect cannot see a command that stdio has buffered. */
	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);

	for (int i = 0; i < link_count; i++)
		printf("%d%c", open_link(&links[i], argv[i + 1]),
			   i + 1 < link_count ? ' ' : '\n');

	for (;;)
	{
		Wait wait;

		wait_for_work(&wait);
		serve_connections(&wait);
		for (int i = 0; i < link_count; i++)
		{
			if (FD_ISSET(links[i].listener, &wait.readable))
				accept_connection(&links[i]);
		}
		if (FD_ISSET(STDIN_FILENO, &wait.readable))
			serve_command();
	}
}
