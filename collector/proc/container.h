/* The labels `namespace`, `pod` and `container` of a process. Its cgroup has their ids, and the
 * kubelet's directories of logs have their names. */
#ifndef COLLECTOR_PROC_CONTAINER_H
#define COLLECTOR_PROC_CONTAINER_H

#include <glib.h>
#include <stdbool.h>

#define CONTAINER_LOG_DIR "/var/log"

/* Appends `,KEY=VALUE` for each that is known. `cgroups` is the text of /proc/PID/cgroup. Without a
 * name, `container` is the first 12 digits of its id. Returns false if the process is in a pod
 * whose names the kubelet has not written, or not yet. */
bool container_append_labels(GString *labels, const char *cgroups, const char *log_dir);

#endif
