#include <locale.h>
#include <signal.h>
#include <string.h>

#include "agent/record.h"

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    signal(SIGPIPE, SIG_IGN);
    if (argc > 1 && strcmp(argv[1], "record") == 0)
        return record_command(argc - 1, argv + 1);
    return 2;
}
