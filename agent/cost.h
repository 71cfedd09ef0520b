/* `kvmfleet-agent cost`: captures for a while, and says what that took on this host. */
#pragma once

int cost_command(int argc, char **argv);
