/* How a server reaches NATS. docs/cluster.md explains each. */
#ifndef SERVER_CLUSTER_NATS_OPTIONS_H
#define SERVER_CLUSTER_NATS_OPTIONS_H

struct nats_options {
    const char *urls; /* With commas between. NULL means that there is no cluster. */
    /* Each may be NULL. */
    const char *creds_path;
    const char *ca_path;
    const char *certificate_path;
    const char *key_path;
};

#endif
