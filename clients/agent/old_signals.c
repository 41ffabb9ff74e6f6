/* The older ways to set a handler. The C library's do not go through the agent's sigaction(). */
#include "clients/agent/real.h"
#include "clients/agent/signals.h"

typedef sighandler_t handler_setter(int number, sighandler_t handler);

static sighandler_t set_handler(struct real *real, int number, sighandler_t handler, int flags)
{
    if (!signals_keeps_action_of(number) || handler == SIG_HOLD) {
        return ((handler_setter *)real_function(real))(number, handler);
    }
    struct sigaction earlier;
    int result =
        sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, &earlier);
    return result == 0 ? earlier.sa_handler : SIG_ERR;
}

#define DEFINE_SETTER(name, flags)                                                                 \
    REAL_DEFINE(name);                                                                             \
    EXPORT handler_setter wrap_##name __asm__(#name);                                              \
    sighandler_t wrap_##name(int number, sighandler_t handler)                                     \
    {                                                                                              \
        return set_handler(&real_##name, number, handler, flags);                                  \
    }

DEFINE_SETTER(signal, SA_RESTART)
DEFINE_SETTER(bsd_signal, SA_RESTART)
DEFINE_SETTER(sysv_signal, SA_RESETHAND | SA_NODEFER)
DEFINE_SETTER(__sysv_signal, SA_RESETHAND | SA_NODEFER)
DEFINE_SETTER(sigset, 0)
