#include "ops/doctor/findings.h"

static void print_line(FILE *out, const char *mark, const char *check, const char *text)
{
    g_autofree char *line = g_strchomp(g_utf8_make_valid(text, -1));
    for (char *at = line; *at; at++) {
        if (g_ascii_iscntrl(*at))
            *at = ' ';
    }
    (void)fprintf(out, "%-5s %-13s %s\n", mark, check, line);
    (void)fflush(out);
}

void findings_ok(struct findings *findings, const char *check, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    findings->counts[FINDING_OK]++;
    if (!findings->problems)
        print_line(findings->out, "ok", check, text);
}

void findings_add(struct findings *findings, enum finding kind, const char *check,
                  const struct error *problem)
{
    findings->counts[kind]++;
    if (findings->problems) {
        g_array_append_vals(findings->problems, &(struct problem){kind, check, *problem}, 1);
        return;
    }
    print_line(findings->out, kind == FINDING_FAILURE ? "FAIL" : "warn", check, problem->text);
    if (*problem->hint)
        print_line(findings->out, "", "fix:", problem->hint);
}

bool findings_judge(struct findings *findings, const char *check, bool passed,
                    const struct error *problem, const char *fine)
{
    if (passed)
        findings_ok(findings, check, "%s", fine);
    else
        findings_add(findings, FINDING_FAILURE, check, problem);
    return passed;
}
