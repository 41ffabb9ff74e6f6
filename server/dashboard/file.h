/* One file of the dashboard, as the server is given it. */
#ifndef SERVER_DASHBOARD_FILE_H
#define SERVER_DASHBOARD_FILE_H

#include <stddef.h>

struct dashboard_file {
    const char *name; /* Such as `app.js`. */
    const unsigned char *data;
    size_t size;
};

#endif
