/* Messages to the user, and marks for `ort-cl launch`. python/ort_cl/notices.py does the same in Python. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "loader.h"

static bool is_first(const char* topic) {
  static char seen[128];
  lock();
  const bool first = !strstr(seen, topic);
  if (first) snprintf(seen + strlen(seen), sizeof seen - strlen(seen), "%s ", topic);
  unlock();
  return first && is_first_of_launch(topic);
}

static bool warnings_are_hidden(void) {
  const char* level = getenv("ORT_CL_LOG");
  return level && (!strcasecmp(level, "error") || !strcasecmp(level, "off") || !strcmp(level, "3") || !strcmp(level, "4"));
}

void warn(const char* topic, const char* format, ...) {
  if (warnings_are_hidden() || (topic && !is_first(topic))) return;
  char message[LONGEST_MESSAGE] = "ort_cl warning: ";
  const size_t start = strlen(message);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message + start, sizeof message - start - 1, format, arguments);
  va_end(arguments);
  write_error(strcat(message, "\n"));
}

void note_session(void) { is_first("session"); }
