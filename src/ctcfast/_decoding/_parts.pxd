from libcpp.memory cimport shared_ptr

cimport ctcfast.search.search as cpp


cdef class Model:
    cdef shared_ptr[cpp.LanguageModel] native
    cdef object ask, error


cdef class Settings:
    cdef cpp.Settings native
    cdef Model model  # which a foreign model's callback points to
