/* A conversation with the companion process. frames.py is the other end. */
#ifndef SIGMAKIN_CHANNEL_H
#define SIGMAKIN_CHANNEL_H

#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

/* `sigmakin link` writes these for each library. */
extern const char linked_python[];
extern const char linked_description[];
extern const int linked_counts[];

/* Each interface says how its generator is best stopped. It does not return. */
void stop_program(void);

typedef struct Channel Channel;

/* Sends the library's description and `argument`. The reply is there to take, until channel_end. */
Channel *channel_open(const void *argument, size_t bytes);
void channel_close(Channel *channel);

/* One call is begin, any puts, exchange, any takes, end. Calls on one channel take turns. */
void channel_begin(Channel *channel);
void channel_put(Channel *channel, const void *data, size_t bytes);
void channel_exchange(Channel *channel);
void channel_take(Channel *channel, void *data, size_t bytes);
void channel_end(Channel *channel);

#endif
