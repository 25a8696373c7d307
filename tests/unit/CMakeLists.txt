pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE commands PkgConfig::cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
