// What a kernel tells the host: faults, failed asserts and printf.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "engine.h"

static void describe(Fault* fault, const Thread* t, FaultKind kind, Space space, u64 address,
                     u32 access) {
  fault->kind = kind;
  fault->space = space;
  fault->address = address;
  fault->access = access;
  fault->thread = t->index;
  memcpy(fault->block, t->place->ctaid, sizeof fault->block);
}

void fail(Thread* t, FaultKind kind, Space space, u64 address, u32 access) {
  Block* b = block_of(t);
  if (kind != RACE) confirm_suspicion(b);
  describe(&b->fault, t, kind, space, address, access);
  _longjmp(b->escape, 1);
}

// A read of unwritten shared memory is most often half of a race, whose write has yet to run. So
// the block goes on, to its next barrier or for a number of loop turns, and a race is reported in
// its place if one turns up.
enum { GRACE_TURNS = 1 << 20 };

void suspect(Thread* t, u32 address, u32 access) {
  Block* b = block_of(t);
  if (b->suspected.kind) return;
  describe(&b->suspected, t, UNINITIALIZED, SHARED, address, access);
  b->grace = GRACE_TURNS;
  b->place.stop = 1;
}

void confirm_suspicion(Block* b) {
  if (!b->suspected.kind) return;
  b->fault = b->suspected;
  _longjmp(b->escape, 1);
}

void fail_waiting(Thread* t, FaultKind kind, const Thread* other) {
  Block* b = block_of(t);
  int live = b->warps[other->index / WARP].live >> other->index % WARP & 1;
  b->fault.other_thread = other->index;
  b->fault.other_access = live ? ACCESS(other->resume, 0, 0) : 0;
  fail(t, kind, GLOBAL, t->mask, ACCESS(t->resume, 0, 0));
}

void sim_trap(Thread* t, u32 site) { fail(t, TRAP, GLOBAL, 0, ACCESS(site, 0, 0)); }
void sim_overflow(Thread* t, u32 site) { fail(t, STACK_OVERFLOW, GLOBAL, 0, ACCESS(site, 0, 0)); }

void sim_stopped(Thread* t, u32 site) {
  Block* b = block_of(t);
  if (!b->suspected.kind || !--b->grace) fail(t, STOPPED, GLOBAL, 0, ACCESS(site, 0, 0));
}

void sim_misaligned(Thread* t, u32 site, u64 matrix, u64 pitch) {
  u64 row = matrix % 32 ? matrix : matrix + pitch;
  Space space = is_global(row) ? GLOBAL : SHARED;
  fail(t, MISALIGNED, space, space == GLOBAL ? row : (u32)row,
       ACCESS(site, READ, matrix % 32 ? 32 : 16));
}

u64 sim_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static char read_char(Thread* t, u32 site, u64 address) {
  return *sim_generic(t, address, ACCESS(site, READ, 1));
}

static char* read_text(Thread* t, u32 site, u64 address, char* text, size_t room) {
  size_t length = 0;
  while (length + 1 < room && (text[length] = read_char(t, site, address + length))) length++;
  text[length] = 0;
  return text;
}

// The fault's text is the file, a line feed and the expression; its address is the line.
void sim_assert(Thread* t, u32 site, u64 text, u64 file, u32 line) {
  Fault* fault = &block_of(t)->fault;
  size_t used = strlen(read_text(t, site, file, fault->text, sizeof fault->text / 2));
  fault->text[used++] = '\n';
  read_text(t, site, text, fault->text + used, sizeof fault->text - used);
  fail(t, ASSERTION, GLOBAL, line, ACCESS(site, 0, 0));
}

typedef struct {
  Thread* thread;
  u32 site, argument_count;
  u64 format, arguments;
  size_t length;
  char text[8192];
} Printer;

static u64 next_argument(Printer* p, u32 size) {
  u64 address = (p->arguments + size - 1) & -(u64)size, value = 0;
  memcpy(&value, sim_generic(p->thread, address, ACCESS(p->site, READ, size)), size);
  p->arguments = address + size;
  p->argument_count++;
  return value;
}

static char next_char(Printer* p) {
  char c = read_char(p->thread, p->site, p->format);
  p->format += c != 0;
  return c;
}

// Prints one conversion. Only checked characters of the kernel's format reach the host's printf.
static void convert(Printer* p) {
  char spec[64] = "%", c, text[4096], *out = p->text + p->length;
  size_t used = 1, room = sizeof p->text - p->length;
  while ((c = next_char(p)) && strchr("-+ #0123456789.*", c) && used < sizeof spec - 20) {
    used += c == '*' ? sprintf(spec + used, "%d", (s32)next_argument(p, 4))
                     : sprintf(spec + used, "%c", c);
  }
  int wide = 0, length;
  for (; c && strchr("hlzjt", c); c = next_char(p)) {
    wide |= c != 'h';
    if (c == 'h' && used < sizeof spec - 6) spec[used++] = c;
  }
  int integer = c && strchr("diouxX", c);
  sprintf(spec + used, "%s%c", wide && integer ? "ll" : "", c);
  if (integer && wide) {
    length = snprintf(out, room, spec, (long long)next_argument(p, 8));
  } else if (integer || c == 'c') {
    length = snprintf(out, room, spec, (int)next_argument(p, 4));
  } else if (c && strchr("aAeEfFgG", c)) {
    length = snprintf(out, room, spec, as_f64(next_argument(p, 8)));
  } else if (c == 'p') {
    length = snprintf(out, room, spec, (void*)next_argument(p, 8));
  } else if (c == 's') {
    u64 address = next_argument(p, 8);
    length =
        snprintf(out, room, spec,
                 address ? read_text(p->thread, p->site, address, text, sizeof text) : "(null)");
  } else {
    length = snprintf(out, room, "%s", c == '%' ? "%" : spec);
  }
  if (length > 0) p->length += (size_t)length < room ? (size_t)length : room - 1;
}

u32 sim_printf(Thread* t, u32 site, u64 format, u64 arguments) {
  if (!format) return -1;
  Printer p = {.thread = t, .site = site, .format = format, .arguments = arguments};
  for (char c; p.length + 1 < sizeof p.text && (c = next_char(&p));) {
    if (c == '%') {
      convert(&p);
    } else {
      p.text[p.length++] = c;
    }
  }
  fwrite(p.text, 1, p.length, stdout);
  fflush(stdout);
  return p.argument_count;
}
