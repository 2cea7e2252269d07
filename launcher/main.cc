#include "launcher/drypod.h"

int main(int argc, char** argv) { return drypod_main(argc, argv); }
