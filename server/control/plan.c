#include "server/control/plan.h"

void plan_adopt(struct plan *plan, const GPtrArray *recordings, const GPtrArray *triggers)
{
    plan_clear(plan);
    plan->version++;
    plan->recordings = kept_list_new();
    plan->triggers = g_ptr_array_new_with_free_func((GDestroyNotify)trigger_free);
    for (size_t i = 0; i < MIN(recordings->len, PLAN_RECORDINGS_MAX); i++) {
        g_ptr_array_add(plan->recordings, recording_new(recordings->pdata[i]));
    }
    for (size_t i = 0; i < MIN(triggers->len, PLAN_TRIGGERS_MAX); i++) {
        g_ptr_array_add(plan->triggers, trigger_new(triggers->pdata[i]));
    }
}

void plan_clear(struct plan *plan)
{
    g_clear_pointer(&plan->recordings, g_ptr_array_unref);
    g_clear_pointer(&plan->triggers, g_ptr_array_unref);
}

bool plan_drop_ended(struct plan *plan, int64_t now_ns)
{
    uint64_t version = plan->version;
    for (guint i = plan->recordings->len; i-- > 0;) {
        const Tailrace__Recording *recording = plan->recordings->pdata[i];
        if (recording->has_ends_ns && recording->ends_ns <= now_ns) {
            g_ptr_array_remove_index(plan->recordings, i);
            plan->version++;
        }
    }
    return plan->version != version;
}

const struct trigger *plan_find_trigger(const struct plan *plan, uint64_t id)
{
    for (size_t i = 0; i < plan->triggers->len; i++) {
        const struct trigger *trigger = plan->triggers->pdata[i];
        if (trigger->settings.id == id) {
            return trigger;
        }
    }
    return NULL;
}

Tailrace__Plan *plan_describe(const struct plan *plan, int64_t shift_ns, struct plan_message *room)
{
    tailrace__plan__init(&room->plan);
    room->plan.recordings = room->recordings;
    room->plan.n_recordings = plan->recordings->len;
    room->plan.triggers = room->triggers;
    room->plan.n_triggers = plan->triggers->len;
    for (size_t i = 0; i < plan->recordings->len; i++) {
        room->shifted[i] = *(const Tailrace__Recording *)plan->recordings->pdata[i];
        room->shifted[i].ends_ns += shift_ns;
        room->recordings[i] = &room->shifted[i];
    }
    for (size_t i = 0; i < plan->triggers->len; i++) {
        room->triggers[i] = &((struct trigger *)plan->triggers->pdata[i])->settings;
    }
    return &room->plan;
}
