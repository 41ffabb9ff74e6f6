/* The files in the run directory from which a starting program learns what to record. */
#ifndef COLLECTOR_RECORDINGS_START_FILES_H
#define COLLECTOR_RECORDINGS_START_FILES_H

#include "collector/recordings/recordings.h"

/* A failure is logged: programs then get their settings only once they are found. */
void start_files_publish(int run_dir_fd, const struct recordings *recordings);

#endif
