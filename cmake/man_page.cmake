# Writes walpost.1.gz: TEMPLATE, with the version and each command's --help as WALPOST prints them.
function(ask variable)
  execute_process(COMMAND ${WALPOST} ${ARGN} OUTPUT_VARIABLE text OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

ask(VERSION --version)
ask(overview --help)
string(REGEX MATCHALL "\n  [a-z-]+" names "${overview}")
list(TRANSFORM names STRIP)

set(COMMANDS "")
foreach(name IN LISTS names)
  ask(help ${name} --help)
  string(REPLACE "\\" "\\e" help "${help}")
  string(REPLACE "…" "..." help "${help}")
  string(REPLACE "-" "\\-" help "${help}")
  string(REPLACE "'" "\\(aq" help "${help}")
  # The flags that every command takes are described once, in the template.
  string(REGEX REPLACE "\n  [^\n]*\\\\-\\\\-(help|config|pipeline|set)[ =][^\n]*|\n[A-Za-z]+ Options:" ""
         help "${help}")
  string(REGEX REPLACE "^Usage:\n  ([^\n]+)\n+" ".SS \"\\1\"\n" help "${help}")
  string(REGEX REPLACE "\n  (\\\\-[^ ]+) +" "\n.TP\n.B \\1\n" help "${help}")
  string(REPLACE "\nExample:\n" "\n.PP\n.EX\n" help "${help}")
  string(REGEX REPLACE "\n+" "\n" help "${help}")
  string(APPEND COMMANDS "${help}\n.EE\n")
endforeach()
string(STRIP "${COMMANDS}" COMMANDS)

configure_file(${TEMPLATE} walpost.1 @ONLY)
file(ARCHIVE_CREATE OUTPUT walpost.1.gz PATHS walpost.1 FORMAT raw COMPRESSION GZip)
