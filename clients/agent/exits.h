/* The ways out of a program that run no destructor: _exit() and the exec family. */
#ifndef CLIENTS_AGENT_EXITS_H
#define CLIENTS_AGENT_EXITS_H

/* Takes the calling thread's last samples, and marks the pool's end as clean. */
void exits_begin(void);

#endif
