#pragma once

#include <google/protobuf/message.h>

#include <string>

// Messages to and from their text forms.
namespace drypod {

// Sets the fields that protobuf's text format names, and keeps the others. Throws InputError, as
// "FILE:LINE:COLUMN: cause".
void merge_text(const std::string& text, const std::string& file_name,
                google::protobuf::Message& message);

// Indented JSON under the schema's own names. `with_defaults` writes out zeros and empty lists.
std::string to_json(const google::protobuf::Message& message, bool with_defaults = true);

// Replaces the message with what the JSON holds. Throws InputError, as "FILE: cause".
void parse_json(const std::string& json, const std::string& file_name,
                google::protobuf::Message& message);

}  // namespace drypod
