#include "login/command.h"

#include "base/clock.h"
#include "base/text.h"
#include "login/http.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_OUTPUT_BYTES = 64 * 1024,
    POLL_MS = 10,
};

/* A group of its own lets one signal end a whole pipe. The signals that walpost blocks or ignores
 * would otherwise stay so. */
static void set_up_child(void *unused G_GNUC_UNUSED)
{
    setpgid(0, 0);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
}

/* It goes by the command's exit and not by the pipe's end, which a daemon that the command has
 * started may hold open. */
static bool collect(GPid pid, int fd, const atomic_bool *cancel, GString *output, int *status,
                    struct error *err)
{
    int64_t end_ms = clock_ms() + LOGIN_TIMEOUT_MS;
    struct pollfd pipe = {fd, POLLIN};
    for (bool exited = false;;) {
        char bytes[4096];
        ssize_t size =
            poll(&pipe, 1, exited ? 0 : POLL_MS) > 0 ? read(fd, bytes, sizeof bytes) : -1;
        g_string_append_len(output, bytes, MAX(size, 0));
        if (size == 0)
            pipe.fd = -1;
        if (exited && size <= 0)
            return true;
        if (output->len > MOST_OUTPUT_BYTES)
            error_set(err, ERROR_TRANSIENT, "it printed more than %s",
                      size_text(MOST_OUTPUT_BYTES).text);
        else if (clock_ms() > end_ms || (cancel && *cancel))
            error_set(err, ERROR_TRANSIENT, "it did not end within %s",
                      duration_text(LOGIN_TIMEOUT_MS).text);
        else {
            exited = exited || waitpid(pid, status, WNOHANG) == pid;
            continue;
        }
        if (!exited) {
            kill(-pid, SIGKILL);
            waitpid(pid, status, 0);
        }
        return false;
    }
}

char *command_output(const char *command, const atomic_bool *cancel, struct error *err)
{
    GPid pid = 0;
    int fd = -1;
    g_autoptr(GError) failure = NULL;
    if (!g_spawn_async_with_pipes(NULL, (char *[]){"/bin/sh", "-c", (char *)command, NULL}, NULL,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL |
                                      G_SPAWN_CLOEXEC_PIPES,
                                  set_up_child, NULL, &pid, NULL, &fd, NULL, &failure)) {
        error_set(err, ERROR_TRANSIENT, "%s", failure->message);
        return NULL;
    }
    g_autoptr(GString) output = g_string_new(NULL);
    int status = 0;
    bool ended = collect(pid, fd, cancel, output, &status, err);
    close(fd);
    if (ended && WIFSIGNALED(status))
        error_set(err, ERROR_TRANSIENT, "it was ended by signal %d", WTERMSIG(status));
    else if (ended && WEXITSTATUS(status) != 0)
        error_set(err, ERROR_TRANSIENT, "it exited with status %d", WEXITSTATUS(status));
    else if (ended && !*g_strstrip(output->str))
        error_set(err, ERROR_TRANSIENT, "it printed nothing");
    else if (ended)
        return g_strdup(output->str);
    error_hint(err, "what it prints is never logged, so run it by hand as walpost's user");
    return NULL;
}
