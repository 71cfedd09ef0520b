cmake_minimum_required(VERSION 3.20)
project(kvmfleet VERSION 0.1.0 LANGUAGES C)

option(KVMFLEET_WERROR "Treat compiler warnings as errors" OFF)
option(KVMFLEET_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KVMFLEET_FUZZ "Build the fuzzers; needs clang and KVMFLEET_SANITIZE" OFF)
option(KVMFLEET_THREAD_SANITIZE "Build with ThreadSanitizer" OFF)
include(GNUInstallDirs)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE KVMFLEET_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -fstack-protector-strong)
add_link_options(-Wl,--as-needed -Wl,-z,relro,-z,now)
if(KVMFLEET_WERROR)
    add_compile_options(-Werror)
endif()
if(KVMFLEET_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()
if(KVMFLEET_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(KVMFLEET_THREAD_SANITIZE)
    add_compile_options(-fsanitize=thread)
    add_link_options(-fsanitize=thread)
endif()

# Includes are spelled from the top folder. Generated headers are not ours to lint.
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
# Each minimum is the oldest release that the tests run with. deploy/install-packages reads the list.
set(libraries
    expat>=2.5
    jansson>=2.14
    libbpf>=1.1
    libcap>=2.66
    libcrypto>=3.0
    libcurl>=7.88
    libdeflate>=1.14
    libelf>=0.188
    libmicrohttpd>=0.9.75
    libpcre2-8>=10.42
    libprotobuf-c>=1.4
    libssl>=3.0
    libtracecmd>=1.3
    libtraceevent>=1.7
    libuv>=1.44
    libxxhash>=0.8.1
    libzstd>=1.5
    ncursesw>=6.4
    sqlite3>=3.40
    zlib>=1.2.13
)
foreach(library IN LISTS libraries)
    string(REGEX REPLACE ">=.*" "" name ${library})
    pkg_check_modules(${name} REQUIRED IMPORTED_TARGET ${library})
endforeach()
foreach(header IN ITEMS stb/stb_ds.h unistr.h uthash.h)
    find_path(folder_of_${header} ${header} REQUIRED)
endforeach()
include(CheckSymbolExists)
check_symbol_exists(arc4random stdlib.h HAVE_ARC4RANDOM)
if(NOT HAVE_ARC4RANDOM)
    unset(HAVE_ARC4RANDOM CACHE)
    message(FATAL_ERROR "The build needs glibc 2.36 or later. The packages do not: see docs/install.md")
endif()

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(agent)
add_subdirectory(aggregator)
add_subdirectory(deploy)

pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(cmocka_FOUND AND NOT CMAKE_CROSSCOMPILING)
    enable_testing()
    add_subdirectory(tests)
endif()
