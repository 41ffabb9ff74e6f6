/* Finds the libraries that a process has loaded since the last look. An agent lists one only at its
 * first sample, by when the file may be gone. */
#ifndef COLLECTOR_SYMBOLS_SURVEY_H
#define COLLECTOR_SYMBOLS_SURVEY_H

#include "collector/proc/process_finder.h"
#include "collector/symbols/module.h"

struct sighting {
    struct module module; /* Its path is the kernel's, and its address the lowest. */
    uint64_t end;
};

/* The drain thread's, but for `claim` and what follows it while `is_busy`. */
struct survey {
    bool is_busy;
    struct process_claim claim;
    GPtrArray *sightings; /* Of struct sighting, for the drain thread to take. */
    uint64_t size_pages;  /* The process's, at the last look. */
    GHashTable *seen;
};

/* Counted by g_rc_box_acquire(), on the drain thread only. */
struct survey *survey_new(void);
void survey_unref(struct survey *survey);

/* Adds to `sightings`, if the process's size has changed. May take any time. */
void survey_run(struct survey *survey, struct process_finder *finder);

/* Whether it is what a pool lists as that module. */
bool sighting_is_of(const struct sighting *sighting, const struct module *module);
void sighting_free(struct sighting *sighting);

#endif
