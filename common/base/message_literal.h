/* A protobuf message, written as a value. */
#pragma once

/* For example MESSAGE(TraceStop, trace_stop, .id = 7). It lives to the end of the block that it
 * stands in. A text that is left out is NULL and not empty, so only pack or copy the message. */
#define MESSAGE(Type, type, ...)                                                                   \
    (&(Wire__##Type){PROTOBUF_C_MESSAGE_INIT(&wire__##type##__descriptor), __VA_ARGS__})
