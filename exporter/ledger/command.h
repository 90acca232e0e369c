/* A process's command line, fit to be passed on: without the credentials of URLs, and with `***` for the value of each
 * option or variable whose name speaks of a password, a token, a key or another secret. Free results with g_free. */
#ifndef HS_LEDGER_COMMAND_H
#define HS_LEDGER_COMMAND_H

/* Takes and gives arguments that are joined by \x1f, as in a ledger. */
char *hs_mask_arguments(const char *arguments);
/* Takes the same, and gives them quoted as for a shell where needed. */
char *hs_quote_arguments(const char *arguments);
/* Takes and gives such a quoted line, which an older collector may have left unmasked. */
char *hs_mask_command(const char *command);

#endif
