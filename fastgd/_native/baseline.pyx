include "parts.pxi"
