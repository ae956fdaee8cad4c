/*
 * The commands that are built into perfctl. Those with heavy libraries are programs of their own in libexec/.
 */
#pragma once

/* argv[0] is "perfctl NAME". Each returns the exit status. */
int command_status(int argc, char **argv);
int command_counts(int argc, char **argv);
int command_report(int argc, char **argv);
int command_context(int argc, char **argv);
int command_list(int argc, char **argv);
int command_pause(int argc, char **argv);
int command_resume(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_stat(int argc, char **argv);
int command_record(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_ftrace(int argc, char **argv);
