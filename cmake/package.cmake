# What `cmake --install` puts on a machine.
install(TARGETS walpost)
