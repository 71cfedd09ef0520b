add_library(ingest STATIC committer.c desk.c intake.c keeper.c namesakes.c plan.c question.c
                          relay.c retrieval.c server.c session.c worker.c)
target_link_libraries(ingest PUBLIC net store PRIVATE query)
