/* Boxes the doubles whose exponent has no immediate encoding. */
#include "heap/allocate.h"
#include "heap/object.h"

void *cay_box_double_(double number) {
    double *box = allocate_builtin(type_identity(CAY_SHAPE_RECORD_, TYPE_DOUBLE), sizeof number, 0);
    *box = number;
    return box;
}
