/* AddressSanitizer sees an arena as a few large chunks. The linker sends allocations here, which
 * poisons the bytes after each, so that an index just past a table is caught too. */
#include "proto/message.h"

#include <sanitizer/asan_interface.h>

enum {
    REDZONE_BYTES = 32
};

void *__real_arena_alloc(struct arena *arena, size_t size);
ProtobufCMessage *__real_protobuf_c_message_unpack(const ProtobufCMessageDescriptor *descriptor,
                                                   ProtobufCAllocator *allocator, size_t size,
                                                   const uint8_t *data);

static size_t with_redzone(size_t size)
{
    return MAX(size, size + REDZONE_BYTES);
}

static void *guard(char *piece, size_t size)
{
    if (piece != NULL) {
        ASAN_UNPOISON_MEMORY_REGION(piece, size + REDZONE_BYTES);
        ASAN_POISON_MEMORY_REGION(piece + size, REDZONE_BYTES);
    }
    return piece;
}

void *__wrap_arena_alloc(struct arena *arena, size_t size)
{
    return guard(__real_arena_alloc(arena, with_redzone(size)), size);
}

static void *allocate(void *context, size_t size)
{
    ProtobufCAllocator *inner = context;
    return guard(inner->alloc(inner->allocator_data, with_redzone(size)), size);
}

static void release(void *context, void *piece)
{
    ProtobufCAllocator *inner = context;
    inner->free(inner->allocator_data, piece);
}

ProtobufCMessage *__wrap_protobuf_c_message_unpack(const ProtobufCMessageDescriptor *descriptor,
                                                   ProtobufCAllocator *allocator, size_t size,
                                                   const uint8_t *data)
{
    ProtobufCAllocator guarded = {allocate, release, allocator};
    return __real_protobuf_c_message_unpack(descriptor, allocator == NULL ? NULL : &guarded, size,
                                            data);
}
