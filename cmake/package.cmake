# What `cmake --install` puts on a machine, and the .deb that the target `package` makes of it.
set(deploy ${PROJECT_SOURCE_DIR}/deploy)

add_custom_command(
  OUTPUT walpost.1.gz
  COMMAND ${CMAKE_COMMAND} -DWALPOST=$<TARGET_FILE:walpost> -DTEMPLATE=${deploy}/walpost.1.in
          -P ${PROJECT_SOURCE_DIR}/cmake/man_page.cmake
  DEPENDS walpost ${deploy}/walpost.1.in ${PROJECT_SOURCE_DIR}/cmake/man_page.cmake)
add_custom_target(man_page ALL DEPENDS walpost.1.gz)

install(TARGETS walpost)
install(FILES ${PROJECT_BINARY_DIR}/walpost.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES deploy/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME walpost)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system)
install(FILES deploy/walpost.ini deploy/alerts.yml deploy/grafana-dashboard.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/walpost)
install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The walpost maintainers")
set(CPACK_PACKAGE_DESCRIPTION
    "walpost publishes an outbox table's committed inserts from a logical replication
slot to Kafka. Its inbox stores each event once and runs a handler on it: a SQL
function, a webhook or an e-mail.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd, tzdata")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${deploy}/debian/postinst ${deploy}/debian/prerm ${deploy}/debian/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
