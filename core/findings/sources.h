#pragma once

#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"

// The user's source text, for quoting. Any thread may call these.
namespace drypod {

// Gives the text of a source that is no file, such as a notebook's cell. Frames name such sources
// for as long as the process lives, so it is kept as long.
void add_source(const std::string& name, std::string text);
// As that, for a name that several sources may have. If their texts differ, none is quoted.
void add_source_if_unique(const std::string& name, const std::string& text);

// The lines from `first` to `last`, counted from 1, as far as they can be read.
std::vector<std::string> source_lines(const std::string& file, int first, int last);
// The frame's line without its indentation, or nothing if it cannot be read.
std::string source_line(const Frame& frame);

// Relative to the working directory, if it lies below it.
std::string short_path(const std::string& file);

}  // namespace drypod
