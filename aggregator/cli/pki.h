/* `kvmfleet pki`: makes a fleet's certificate authority and its identities. */
#pragma once

/* argv[0] is "pki". Returns the exit status. */
int pki_command(int argc, char **argv);
