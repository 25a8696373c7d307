/* Linked in by the tsan preset, to show ThreadSanitizer the threads and locks that it cannot see in
 * the system's librdkafka and GLib. Run with G_SLICE=always-malloc. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sanitizer/tsan_interface.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

/* librdkafka's reference counts are not instrumented, so each free there looks like a race. So
 * does the link that a GLib queue allocates under its lock, and a descriptor's number that is
 * used again after libevent had it. A consumer that hangs while it closes is left behind, and then
 * librdkafka never joins its threads. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race:librdkafka.so\nrace:g_queue_pop_tail\nrace:epoll_ctl\nthread:librdkafka.so\n";
}

/* librdkafka uses C11 threads. Each call becomes its POSIX twin, which has the same types. */

struct start {
    thrd_start_t function;
    void *argument;
};

static int outcome(int code)
{
    return code == 0 ? thrd_success : code == ETIMEDOUT ? thrd_timedout : thrd_error;
}

static void *run(void *pointer)
{
    struct start start = *(struct start *)pointer;
    free(pointer);
    return (void *)(intptr_t)start.function(start.argument);
}

int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
    struct start *start = malloc(sizeof *start);
    *start = (struct start){func, arg};
    return outcome(pthread_create(thr, NULL, run, start));
}

int thrd_join(thrd_t thr, int *res)
{
    void *returned = NULL;
    int code = pthread_join(thr, &returned);
    if (res)
        *res = (int)(intptr_t)returned;
    return outcome(code);
}

void call_once(once_flag *flag, void (*func)(void))
{
    pthread_once((pthread_once_t *)flag, func);
}

int mtx_init(mtx_t *mutex, int type)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (type & mtx_recursive)
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    return outcome(pthread_mutex_init((pthread_mutex_t *)mutex, &attributes));
}

int mtx_lock(mtx_t *mutex)
{
    return outcome(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex)
{
    return outcome(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

void mtx_destroy(mtx_t *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

int cnd_wait(cnd_t *cond, mtx_t *mutex)
{
    return outcome(pthread_cond_wait((pthread_cond_t *)cond, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *cond, mtx_t *mutex, const struct timespec *time_point)
{
    return outcome(
        pthread_cond_timedwait((pthread_cond_t *)cond, (pthread_mutex_t *)mutex, time_point));
}

/* GLib locks by futex and counts references in code that is not instrumented. Each mutex, and each
 * item that passes through a queue, is declared as handed over. */

#define IN_GLIB(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static void *received(void *item)
{
    if (item)
        __tsan_acquire(item);
    return item;
}

void g_mutex_lock(void *mutex)
{
    IN_GLIB(g_mutex_lock)(mutex);
    received(mutex);
}

void g_mutex_unlock(void *mutex)
{
    __tsan_release(mutex);
    IN_GLIB(g_mutex_unlock)(mutex);
}

int g_once_init_enter(void *location)
{
    int is_first = IN_GLIB(g_once_init_enter)(location);
    received(location);
    return is_first;
}

void g_once_init_leave(void *location, size_t result)
{
    __tsan_release(location);
    IN_GLIB(g_once_init_leave)(location, result);
}

/* It copies and compares under a lock that GLib takes without a call that could be replaced. */
const char *g_intern_string(const char *string)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const char *interned = IN_GLIB(g_intern_string)(string);
    pthread_mutex_unlock(&lock);
    return interned;
}

static _Thread_local void (*clear_function)(void *box);

static void clear_box(void *box)
{
    clear_function(received(box));
}

void g_atomic_rc_box_release_full(void *box, void (*clear)(void *))
{
    clear_function = clear;
    __tsan_release(box);
    IN_GLIB(g_atomic_rc_box_release_full)(box, clear ? clear_box : NULL);
}

void *g_async_queue_pop(void *queue)
{
    return received(IN_GLIB(g_async_queue_pop)(queue));
}

void g_async_queue_push(void *queue, void *item)
{
    __tsan_release(item);
    IN_GLIB(g_async_queue_push)(queue, item);
}

void g_async_queue_push_front(void *queue, void *item)
{
    __tsan_release(item);
    IN_GLIB(g_async_queue_push_front)(queue, item);
}

void *g_async_queue_try_pop(void *queue)
{
    return received(IN_GLIB(g_async_queue_try_pop)(queue));
}

void *g_async_queue_timeout_pop(void *queue, uint64_t timeout_us)
{
    return received(IN_GLIB(g_async_queue_timeout_pop)(queue, timeout_us));
}

/* walpost has one function that runs in a pool. */
static void (*pool_function)(void *item, void *context);

static void run_in_pool(void *item, void *context)
{
    received(item);
    pool_function(item, context);
    __tsan_release(&pool_function);
}

void *g_thread_pool_new(void (*function)(void *, void *), void *context, int most, int exclusive,
                        void *error)
{
    pool_function = function;
    return IN_GLIB(g_thread_pool_new)(run_in_pool, context, most, exclusive, error);
}

int g_thread_pool_push(void *pool, void *item, void *error)
{
    __tsan_release(item);
    return IN_GLIB(g_thread_pool_push)(pool, item, error);
}

void g_thread_pool_free(void *pool, int immediate, int wait)
{
    IN_GLIB(g_thread_pool_free)(pool, immediate, wait);
    received(&pool_function);
}
