#include "commands/command.h"
#include "service/pipelines.h"

const struct command run_command = {
    .name = "run",
    .summary = "Run the relay and the inbox of a file, or of every pipeline in a folder",
    .example = "walpost run -c walpost.ini\nwalpost run -c /etc/walpost/pipelines",
    .run_many = pipelines_run,
};
