#include "server/query/cells.h"

void cells_release(struct cells *cells)
{
    g_free(cells->types);
    g_free(cells->bits);
    *cells = (struct cells){0};
}

static bool has_key(const struct named_field *field, const struct batch *batch,
                    const struct batch_attr *attr)
{
    return text_equal(batch_string(batch, attr->key),
                      (struct text){field->key->str, field->key->len});
}

const struct batch_attr *cells_find_dense(const struct named_field *field,
                                          const struct batch *batch)
{
    const struct batch_attr *last = NULL;
    for (size_t i = 0; i < batch->attr_count; i++) {
        last = has_key(field, batch, &batch->attrs[i]) ? &batch->attrs[i] : last;
    }
    return last != NULL && last->count == batch->count ? last : NULL;
}

/* Both lists of rows ascend. */
static void gather_attr(struct cells *cells, const struct batch_attr *attr,
                        const struct selection *selection)
{
    const uint32_t *rows = selection->rows;
    for (uint32_t i = 0, at = 0; i < selection->count && at < attr->count;) {
        uint64_t attr_row = attr->rows[at];
        uint32_t row = rows[i];
        if (attr_row == row) {
            cells->types[i] = attr->type;
            cells->bits[i] = attr->values[at];
        }
        i += row <= attr_row;
        at += attr_row <= row;
    }
}

static enum value_type type_of(enum field field, const struct batch *batch, uint32_t row)
{
    if (field == FIELD_DUR) {
        return batch_has_dur(batch, row) ? VALUE_INT : VALUE_NONE;
    }
    return (enum value_type)batch->dictionary->types[batch->columns[BATCH_TYPE][row]]->value;
}

void cells_gather(struct cells *cells, const struct named_field *field,
                  const struct selection *selection)
{
    const struct batch *batch = selection->batch;
    if (cells->capacity < selection->count) {
        cells->capacity = batch->count;
        cells->types = g_renew(uint8_t, cells->types, cells->capacity);
        cells->bits = g_renew(uint64_t, cells->bits, cells->capacity);
    }
    if (field->field == FIELD_DUR || field->field == FIELD_VALUE) {
        const uint64_t *values =
            batch->columns[field->field == FIELD_DUR ? BATCH_DUR : BATCH_VALUE];
        for (uint32_t i = 0; i < selection->count; i++) {
            cells->types[i] = type_of(field->field, batch, selection->rows[i]);
            cells->bits[i] = values[selection->rows[i]];
        }
        return;
    }
    memset(cells->types, VALUE_NONE, selection->count);
    for (size_t i = 0; i < batch->attr_count; i++) {
        if (has_key(field, batch, &batch->attrs[i])) {
            gather_attr(cells, &batch->attrs[i], selection);
        }
    }
}
