sdpa_library(charts PUBLIC sdpa_report)

# conda-forge has resvg only as a program, so png.cpp runs it.
find_program(SDPA_RESVG resvg)
find_path(SDPA_FONTS Roboto-Regular.ttf PATH_SUFFIXES fonts share/fonts/truetype/roboto)
if(SDPA_RESVG AND SDPA_FONTS)
  file(COPY ${SDPA_RESVG} ${SDPA_FONTS}/Roboto-Regular.ttf ${SDPA_FONTS}/Roboto-Bold.ttf DESTINATION ${SDPA_RESOURCES}/png)
endif()
