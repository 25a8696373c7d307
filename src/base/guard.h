/* Scoped clean-up for structs that have no typedef: `GUARD(db_close) struct db *db = ...`. */
#pragma once

/* In the header, after the function that frees a `struct type`. */
#define GUARD_DEFINE(type, free_function)                                                          \
    static inline void free_function##_guard(struct type **object)                                 \
    {                                                                                              \
        if (*object)                                                                               \
            free_function(*object);                                                                \
    }

#define GUARD(free_function) __attribute__((cleanup(free_function##_guard)))
