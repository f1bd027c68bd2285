#include "commands.h"

#include <ctype.h>
#include <stdio.h>

struct call {
    struct session *session;
    const struct text *args; /* after the command's name */
    size_t count;
    struct buffer *reply;
};

/* Whether `word`, in any letter case, is `lower`, which has no capitals. */
static bool is_word(struct text word, const char *lower) {
    for (size_t i = 0; i < word.size; i++)
        if ((word.data[i] | ('a' - 'A')) != lower[i]) return false;
    return lower[word.size] == '\0';
}

static int answer(const struct call *call, struct text reply) {
    reply_raw(call->reply, reply);
    return 0;
}

static int answer_count(const struct call *call, int count) {
    if (count < 0) return count;
    reply_integer(call->reply, count);
    return 0;
}

static int refuse(const struct call *call, const char *message) {
    reply_error(call->reply, message);
    return 0;
}

static int echo(const struct call *call) {
    reply_string(call->reply, call->args[0]);
    return 0;
}

static int ping(const struct call *call) {
    bool is_subscribed = call->session->subscriptions.count > 0;
    if (is_subscribed) reply_raw(call->reply, TEXT("*2\r\n$4\r\npong\r\n"));
    if (call->count > 0) return echo(call);
    return answer(call, is_subscribed ? TEXT("$0\r\n\r\n") : TEXT("+PONG\r\n"));
}

static int quit(const struct call *call) {
    call->session->is_over = true;
    return answer(call, REPLY_OK);
}

static int get(const struct call *call) {
    return store_get(call->session->store, call->args[0], call->reply);
}

static int set(const struct call *call) {
    int64_t expiry = WEFT_FOREVER;
    if (call->count > 2) {
        bool is_seconds = is_word(call->args[2], "ex");
        if (call->count != 4 || !(is_seconds || is_word(call->args[2], "px")))
            return refuse(call, "ERR syntax error: SET key value [EX seconds | PX milliseconds]");
        int64_t life;
        if (!resp_parse_integer(call->args[3], &life)) return -EDOM;
        if (life <= 0) return refuse(call, "ERR invalid expire time in 'set' command");
        if (__builtin_mul_overflow(life, is_seconds ? WEFT_SECONDS(1) : WEFT_MS(1), &life) ||
            __builtin_add_overflow(life, weft_now(), &expiry))
            expiry = WEFT_FOREVER;
    }
    int error = store_set(call->session->store, call->args[0], call->args[1], expiry);
    return error ? error : answer(call, REPLY_OK);
}

/* Key by key: another client can see some gone and others not yet. */
static int del(const struct call *call) {
    int total = 0;
    for (size_t i = 0; i < call->count; i++) {
        int deleted = store_delete(call->session->store, call->args[i]);
        if (deleted < 0) return deleted;
        total += deleted;
    }
    return answer_count(call, total);
}

static int incr(const struct call *call) {
    int64_t value;
    int error = store_increment(call->session->store, call->args[0], &value);
    if (!error) reply_integer(call->reply, value);
    return error;
}

static int publish(const struct call *call) {
    return answer_count(call,
                        channels_publish(call->session->channels, call->args[0], call->args[1]));
}

static int subscribe(const struct call *call) {
    struct session *session = call->session;
    int error = 0;
    for (size_t i = 0; i < call->count && !error; i++)
        error = channels_subscribe(session->channels, &session->subscriptions, call->args[i],
                                   call->reply);
    return error;
}

static int unsubscribe(const struct call *call) {
    struct session *session = call->session;
    if (call->count == 0)
        return channels_unsubscribe_all(session->channels, &session->subscriptions, call->reply);
    int error = 0;
    for (size_t i = 0; i < call->count && !error; i++)
        error = channels_unsubscribe(session->channels, &session->subscriptions, call->args[i],
                                     call->reply);
    return error;
}

static const struct command {
    const char *name;
    int (*run)(const struct call *call);
    size_t least_args, most_args;
    bool is_for_subscribers;
} commands[] = {
    {"get", get, 1, 1, false},
    {"set", set, 2, SIZE_MAX, false},
    {"incr", incr, 1, 1, false},
    {"del", del, 1, SIZE_MAX, false},
    {"publish", publish, 2, 2, false},
    {"echo", echo, 1, 1, false},
    {"ping", ping, 0, 1, true},
    {"subscribe", subscribe, 1, SIZE_MAX, true},
    {"unsubscribe", unsubscribe, 0, SIZE_MAX, true},
    {"quit", quit, 0, 0, true},
};

/* The name is the client's own text: a line end in it would pass for the end of the reply. */
static int refuse_command(const struct call *call, const char *why, struct text name) {
    char shown[64] = "", message[192];
    for (size_t i = 0; i < name.size && i + 1 < sizeof shown; i++)
        shown[i] = (char)(isprint((unsigned char)name.data[i]) ? name.data[i] : '?');
    snprintf(message, sizeof message, "ERR %s '%s'", why, shown);
    return refuse(call, message);
}

static int dispatch(const struct call *call, struct text name) {
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        const struct command *command = &commands[i];
        if (!is_word(name, command->name)) continue;
        if (call->count < command->least_args || call->count > command->most_args)
            return refuse_command(call, "wrong number of arguments for", name);
        if (call->session->subscriptions.count > 0 && !command->is_for_subscribers)
            return refuse_command(call, "a subscriber cannot use", name);
        return command->run(call);
    }
    /* A web page can make a browser send HTTP here, with commands in the body. */
    if (is_word(name, "post") || is_word(name, "host:")) call->session->is_over = true;
    return refuse_command(call, "unknown command", name);
}

int run_command(struct session *session, const struct request *request, struct buffer *reply) {
    struct call call = {session, request->words + 1, request->count - 1, reply};
    size_t start = reply->size;
    int error = dispatch(&call, request->words[0]);
    if (reply->has_failed && error != -EOVERFLOW) {
        reply->has_failed = false;
        reply->size = start;
        return refuse(&call, BUFFERS_ARE_FULL);
    }
    switch (error) {
    case -EDOM:
        return refuse(&call, "ERR value is not an integer or out of range");
    case -ERANGE:
        return refuse(&call, "ERR increment would overflow");
    case -E2BIG:
        return refuse(&call, "ERR a client may have 1024 channels, with names of up to 1 KiB");
    case -ENOMEM:
        return refuse(&call, "OOM there is no room: the store holds at most 1 GiB");
    default:
        return error;
    }
}
