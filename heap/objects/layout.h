/* The structs of the built-in objects and of the side tables, for describing them to a debugger. */
#ifndef HEAP_OBJECTS_LAYOUT_H
#define HEAP_OBJECTS_LAYOUT_H

#include "heap/gc/ephemeron.h"
#include "heap/gc/finalizer.h"
#include "heap/memory/block.h"
#include "heap/objects/builder.h"
#include "heap/objects/map.h"

#endif
