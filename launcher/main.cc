#include "c_api/drypod.h"

int main(int argc, char** argv) { return drypod_main(argc, argv); }
