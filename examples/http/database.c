/* The database isolate: JSON notes in SQLite. Any SQLite error fails it, and it is restarted. */
#include "http.h"

#include <sqlite3.h>

CAY_RECORD(database, CAY_RAW(sqlite3 *, handle), CAY_RAW(sqlite3_stmt *, select),
           CAY_RAW(sqlite3_stmt *, replace));

static int check_result(const database *self, int result) {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return result;
    cay_fail("%s: %s", settings.database_path, sqlite3_errmsg(self->handle));
}

static void handle_command(const cay_request *request, const command *message) {
    const database *self = cay_state();
    bool is_write = message->method == HTTP_PUT;
    sqlite3_stmt *statement = is_write ? self->replace : self->select;
    if (is_write) {
        const char *text = message->body ? cay_chars(message->body) : "";
        json_error_t error;
        json_t *json =
            json_loadb(text, *text ? cay_length(message->body) : 0, JSON_DECODE_ANY, &error);
        if (!json) {
            cay_reply_error(request, CAY_INVALID, "invalid JSON at byte %d", error.position);
            return;
        }
        check_result(self, sqlite3_bind_text(statement, 2, cay_chars(encode_json(json)), -1,
                                             SQLITE_TRANSIENT));
    }
    check_result(self,
                 sqlite3_bind_text(statement, 1, cay_chars(message->key), -1, SQLITE_TRANSIENT));
    cay_string *note = nullptr;
    if (check_result(self, sqlite3_step(statement)) == SQLITE_ROW)
        note = cay_string_new((const char *)sqlite3_column_text(statement, 0));
    check_result(self, sqlite3_reset(statement)); /* which commits, so it precedes the reply */
    if (note)
        cay_reply(request, note);
    else
        cay_reply_error(request, CAY_NOT_FOUND, "there is no such note");
}

static void close_database(void *context) {
    const database *self = context;
    sqlite3_finalize(self->select);
    sqlite3_finalize(self->replace);
    sqlite3_close(self->handle);
}

void run_database(void *) {
    database *self = cay_new(database);
    cay_set_state(self);
    require_ok(cay_at_exit(close_database, self));
    check_result(self, sqlite3_open(settings.database_path, &self->handle));
    check_result(self, sqlite3_exec(self->handle,
                                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                                    "CREATE TABLE IF NOT EXISTS notes (key PRIMARY KEY, json)",
                                    nullptr, nullptr, nullptr));
    check_result(self, sqlite3_prepare_v2(self->handle, "SELECT json FROM notes WHERE key = ?", -1,
                                          &self->select, nullptr));
    check_result(self,
                 sqlite3_prepare_v2(self->handle, "REPLACE INTO notes VALUES (?, ?) RETURNING json",
                                    -1, &self->replace, nullptr));
    require_ok(cay_listen(cay_self(), serve_command, handle_command));
}
