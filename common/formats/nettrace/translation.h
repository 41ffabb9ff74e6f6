/* What the parts of the translator share. */
#ifndef COMMON_FORMATS_NETTRACE_TRANSLATION_H
#define COMMON_FORMATS_NETTRACE_TRANSLATION_H

#include "common/formats/attr_list.h"
#include "common/formats/nettrace/translator.h"

/* A wait for a lock that has begun. */
struct lock_wait {
    uint64_t *addresses;
    size_t depth;
    int64_t start_ns;
    uint64_t lock;
    uint64_t holder;
    bool is_open;
};

struct thread_state {
    int64_t pid;
    int64_t tid;
    struct lock_wait wait;
    uint64_t sampled_round; /* 0 before its first sample. */
    int64_t sampled_ns;
    int64_t unreported_ns;   /* The time of the samples that were left out since the last. */
    bool suspends_for_other; /* It is suspending the runtime, and not for a GC. */
};

struct translator {
    struct translator_sink sink;
    int64_t interval_ns;
    uint64_t round; /* Of the sampler, which takes each thread once in each. */
    GHashTable *threads;
    struct collections *collections;

    /* Of the event in hand. */
    struct attr_list attrs;
    GStringChunk *texts;
    bool has_texts;
};

/* It lasts until the next call. */
struct thread_state *translation_thread(struct translator *translator,
                                        const struct nettrace_row *row);
/* An event with the row's time, place and labels. */
struct event translation_event(struct translator *translator, const struct nettrace_row *row,
                               enum event_kind kind, struct text name);
/* Where to keep text for as long as the event in hand. */
GStringChunk *translation_texts(struct translator *translator);
/* Reads UTF-16 into that. */
struct text translation_text(struct translator *translator, struct byte_cursor *payload);
/* Gives it the attributes, and passes it on. */
bool translation_add(struct translator *translator, struct event *event,
                     struct nettrace_stack stack, struct error *err);
/* Returns true. */
bool translation_skip_malformed(struct translator *translator, const struct nettrace_row *row);

typedef bool row_taker(struct translator *translator, const struct nettrace_row *row,
                       struct error *err);

/* samples.c */
row_taker samples_take_thread;
row_taker samples_take_wait_start;
row_taker samples_take_wait_stop;
row_taker samples_take_allocation;
row_taker samples_take_exception;

/* collections.c */
struct collections *collections_new(void);
void collections_free(struct collections *collections);
row_taker collections_take_start;
row_taker collections_take_end;
row_taker collections_take_suspension;
row_taker collections_take_restart;

/* activities.c */
row_taker activities_take_stop;

/* sources.c */
row_taker sources_take;

#endif
