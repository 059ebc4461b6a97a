// What the stand-in allocators have in common: segments cut into pieces, best fit first.
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "cuda.h"

typedef struct piece {
  Name address, segment;
  size_t size;
  bool in_use;
  struct piece *next;
} Piece;

static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static inline void insert_piece(Piece **at, Name address, Name segment, size_t size) {
  Piece *piece = (Piece *)malloc(sizeof *piece);
  *piece = (Piece){address, segment, size, false, *at};
  *at = piece;
}

// The address of `size` bytes from the smallest free piece that has them, or 0.
static inline Name take_piece(Piece *list, size_t size) {
  Piece *best = 0;
  for (Piece *piece = list; piece; piece = piece->next)
    if (!piece->in_use && piece->size >= size && (!best || piece->size < best->size)) best = piece;
  if (!best) return 0;
  if (best->size > size)
    insert_piece(&best->next, best->address + size, best->segment, best->size - size);
  best->size = size, best->in_use = true;
  return best->address;
}

// Returns the size of the piece, or 0 if the list does not have it.
static inline size_t return_piece(Piece *list, Name address) {
  size_t size = 0;
  for (Piece *piece = list; piece; piece = piece->next)
    if (piece->address == address) piece->in_use = false, size = piece->size;
  for (Piece *piece = list, *next; piece && (next = piece->next);) {
    if (piece->in_use || next->in_use || piece->segment != next->segment) {
      piece = next;
    } else {
      piece->size += next->size, piece->next = next->next;
      free(next);
    }
  }
  return size;
}
