// Files as parts of a prompt.
#pragma once

#include <string>

#include "core/error.hpp"
#include "core/message.hpp"

namespace mini_agent {

// Turns the bytes of a file into a block for a prompt. A PNG, JPEG, GIF or WebP file becomes an image, and a
// PDF a document. Text in UTF-8 or UTF-16 is put into a tag that gives its `name`. It fails with
// ErrorKind::file for any other file, for an image that is damaged or too large, and for a PDF over 20 MiB.
Result<Block> attachment(const std::string& name, std::string bytes);

}  // namespace mini_agent
