/* Starts the companion process and exchanges frames with it. Every failure stops the program,
 * because generators go on with whatever the output arrays hold. */
#define _GNU_SOURCE
#include "channel.h"

#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct Channel {
  int socket;
  pid_t owner;
  pthread_mutex_t turn;
  char *frame; /* the request, and then its reply */
  size_t capacity, length, position;
};

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static int control = -1; /* carries each new channel's socket to the companion */
static pid_t companion, companion_parent;

__attribute__((format(printf, 1, 2))) static void fail(const char *format, ...) {
  static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&first); /* never released: one thread reports and stops the rest */
  companion_parent = 0;       /* so that the exit does not wait for the companion */
  va_list arguments;
  va_start(arguments, format);
  fputs("sigmakin: error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  stop_program();
}

static void make_socket_pair(int pair[2]) {
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) fail("no socket: %s", strerror(errno));
}

static void start_companion(void) {
  const char *python = getenv("SIGMAKIN_PYTHON");
  if (!python || !*python) python = linked_python;
  char *command[] = {(char *)python, "-P", "-m", "sigmakin_service.link.companion", NULL};
  int pair[2];
  make_socket_pair(pair);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pair[1], STDIN_FILENO);
  int error = posix_spawnp(&companion, python, &actions, NULL, command, environ);
  if (error)
    fail("cannot start %s: %s. Set SIGMAKIN_PYTHON to a Python that has sigmakin", python, strerror(error));
  posix_spawn_file_actions_destroy(&actions);
  close(pair[1]);
  control = pair[0];
  companion_parent = getpid();
}

/* The companion prints its counters when the control socket ends, and that belongs in this run's log. */
__attribute__((destructor)) static void finish_companion(void) {
  if (companion_parent != getpid()) return;
  fflush(stdout);
  shutdown(control, SHUT_WR);
  while (waitpid(companion, NULL, 0) < 0 && errno == EINTR) continue;
  close(control);
}

static void companion_ended(void) {
  fail("the companion Python process has ended; it was killed, or its message is above");
}

static void hand_over(int socket) {
  char byte = 0;
  struct iovec data = {&byte, 1};
  union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof socket)];
  } rights = {{.cmsg_len = CMSG_LEN(sizeof socket), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  memcpy(CMSG_DATA(&rights.header), &socket, sizeof socket);
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  while (sendmsg(control, &message, MSG_NOSIGNAL) < 0)
    if (errno != EINTR) companion_ended();
}

enum direction { SEND, RECEIVE };

static void transfer(Channel *channel, enum direction direction, void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t step = direction == SEND ? send(channel->socket, (char *)data + done, bytes - done, MSG_NOSIGNAL)
                                     : recv(channel->socket, (char *)data + done, bytes - done, MSG_WAITALL);
    if (step > 0)
      done += step;
    else if (step == 0 || errno != EINTR)
      companion_ended();
  }
}

static void reserve(Channel *channel, size_t bytes) {
  if (bytes <= channel->capacity) return;
  channel->capacity = 2 * bytes;
  channel->frame = realloc(channel->frame, channel->capacity);
  if (!channel->frame) fail("no memory for a batch of %zu bytes", bytes);
}

/* Each item of a frame starts on a multiple of eight bytes. */
static size_t padded(size_t bytes) { return (bytes + 7) & ~(size_t)7; }

Channel *channel_open(const void *argument, size_t bytes) {
  int pair[2];
  pthread_mutex_lock(&starting);
  if (companion_parent != getpid()) start_companion();
  make_socket_pair(pair);
  hand_over(pair[1]);
  close(pair[1]);
  pthread_mutex_unlock(&starting);

  Channel *channel = malloc(sizeof *channel);
  if (!channel) fail("no memory");
  *channel = (Channel){.socket = pair[0], .owner = getpid(), .turn = PTHREAD_MUTEX_INITIALIZER};
  int64_t lengths[] = {strlen(linked_description), bytes};
  channel_begin(channel);
  channel_put(channel, lengths, sizeof lengths);
  channel_put(channel, linked_description, lengths[0]);
  channel_put(channel, argument, bytes);
  channel_exchange(channel);
  return channel;
}

void channel_close(Channel *channel) {
  if (!channel) return;
  close(channel->socket);
  free(channel->frame);
  free(channel);
}

void channel_begin(Channel *channel) {
  if (!channel) fail("the handle is null; create the bridge first, and do not use it once deleted");
  /* Two processes on one socket would read each other's results. */
  if (channel->owner != getpid()) fail("a handle does not survive fork(); create one in each process");
  pthread_mutex_lock(&channel->turn);
  channel->length = sizeof(int64_t); /* room for the frame's length */
  reserve(channel, channel->length);
}

void channel_put(Channel *channel, const void *data, size_t bytes) {
  if (!bytes) return;
  if (!data) fail("an input array is a null pointer");
  reserve(channel, channel->length + padded(bytes));
  memcpy(channel->frame + channel->length, data, bytes);
  memset(channel->frame + channel->length + bytes, 0, padded(bytes) - bytes);
  channel->length += padded(bytes);
}

void channel_exchange(Channel *channel) {
  int64_t length = channel->length - sizeof length;
  memcpy(channel->frame, &length, sizeof length);
  transfer(channel, SEND, channel->frame, channel->length);
  transfer(channel, RECEIVE, &length, sizeof length);
  channel->length = llabs(length);
  channel->position = 0;
  reserve(channel, channel->length);
  transfer(channel, RECEIVE, channel->frame, channel->length);
  if (length < 0) fail("%.*s", (int)channel->length, channel->frame); /* the reply is a message */
}

void channel_take(Channel *channel, void *data, size_t bytes) {
  if (!bytes) return;
  if (!data) fail("an output array is a null pointer");
  if (channel->position + bytes > channel->length) fail("the reply is too short; run sigmakin link again");
  memcpy(data, channel->frame + channel->position, bytes);
  channel->position += padded(bytes);
}

void channel_end(Channel *channel) { pthread_mutex_unlock(&channel->turn); }
