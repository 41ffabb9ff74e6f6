/* Finds the C++ run time that a throw would have reached without the agent. In a C program that is
 * not in the search order, but among the dependencies of a plugin, and each may have its own. */
#ifndef CLIENTS_AGENT_PROFILERS_RUNTIME_H
#define CLIENTS_AGENT_PROFILERS_RUNTIME_H

typedef void runtime_throw(void *object, void *type, void (*destroy)(void *));

/* Looks for a run time that the program was linked with. Not async-signal-safe. */
void runtime_start(void);

/* `type_vtable` is that of the thrown type's std::type_info. The loader bound it to a run time, by
 * the same search that it would have made for the throw. */
runtime_throw *runtime_find_throw(const void *type_vtable);

#endif
